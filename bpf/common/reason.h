// Everything that is counted. The numbers are part of the pinned layout, and the names, in lower
// case and without REASON_, are what users see: add, never renumber or rename.
#pragma once

enum reason {
	// Progress.
	REASON_SWAPPED = 0,
	REASON_CONNECTION_FOLLOWED = 1,
	REASON_KEY_CAPTURED = 2,
	REASON_KEY_FOUND = 3,
	REASON_CONNECTION_RESET = 4, // counted beside the reason for the reset
	REASON_SEGMENT_HELD = 5,     // dropped until the next shows what it ends in
	REASON_SEGMENT_EARLY = 6,    // dropped because bytes before it have not been seen
	REASON_ICMP_SCRUBBED = 7,
	REASON_DNS_QUERY = 8,	   // the pod asked for a name that one of its rules matches
	REASON_DNS_LEARNED = 9,	   // an answer's addresses were recorded
	REASON_DNS_REWRITTEN = 10, // and the virtual IP put in their place
	REASON_VIRTUAL_IP_ALLOCATED = 11,
	REASON_VIRTUAL_IP_CONNECTED = 12,
	REASON_MASKED = 13, // a value came back, and its placeholder was put in its place

	// A placeholder was seen and left as it is.
	REASON_WRONG_HOST = 16,
	REASON_WRONG_PORT = 17,
	REASON_WRONG_HOST_HEADER = 18,
	REASON_IN_OTHER_HEADER = 19,
	REASON_IN_URL = 20,
	REASON_IN_BODY = 21,
	REASON_PLACEHOLDER_ALTERED = 22, // it starts like one, and goes on differently
	REASON_TOO_LATE = 23,		 // its first bytes had to leave before it was recognised
	REASON_CUT_SWAPS_OFF = 24,	 // counted only by layout 1
	REASON_HPACK_NO_FIT = 25,
	REASON_FIELD_TOO_LONG = 26,
	REASON_SECRET_CHANGED = 27,
	REASON_ECHO_REQUEST = 28, // the request asks to be sent back, as TRACE does
	REASON_OUTSIDE_LOGIN = 29,
	REASON_REQUEST_NOT_ALLOWED = 30,
	REASON_REQUEST_AMBIGUOUS = 31, // its method or path could be read in two ways

	// A connection is not followed, or no longer.
	REASON_NOT_TLS = 32,
	REASON_WRONG_SERVER_NAME = 33,
	REASON_TLS_MALFORMED = 34,
	REASON_NO_KEY = 35,
	REASON_UNSUPPORTED_CIPHER = 36,
	REASON_EARLY_DATA = 37,
	REASON_RENEGOTIATION = 38,
	REASON_NOT_HTTP = 39,
	REASON_HTTP_MALFORMED = 40,
	REASON_HTTP_AMBIGUOUS = 41,
	REASON_HTTP_UPGRADED = 42,
	REASON_TCP_UNSUPPORTED = 43, // such as urgent data, MPTCP, IP options and fragments
	REASON_TX_TIMESTAMP = 44,
	REASON_ROUTED_BACK = 45,
	REASON_FALSE_SOURCE = 46,
	REASON_CONNECTIONS_FULL = 47,
	REASON_PAGES_FULL = 48,
	REASON_PACKET_ERROR = 49,   // the kernel could not read or write a packet
	REASON_UNSAFE_CUT = 50,	    // a record ends inside a value, and could test a guess at it
	REASON_CROWDED_RECORD = 51, // or holds enough copies of one to do so
	REASON_UNTRUSTED_PROXY = 52,
	REASON_TUNNEL_UNREAD = 53,
	REASON_NO_TUNNEL = 54, // a proxy was asked in plain text for an https:// URL

	// Responses.
	REASON_UNMASKABLE_ECHO = 56,
	REASON_RESPONSE_UNREAD = 57,

	// Keys.
	REASON_KEYS_FULL = 64,
	REASON_KEY_UNREADABLE = 65, // a probe could not read the process's memory

	// Names.
	REASON_DNS_UNTRUSTED = 80,
	REASON_DNS_UNSOLICITED = 81,
	REASON_DNS_MALFORMED = 82,
	REASON_DNS_NOT_REWRITTEN = 83, // learned, but of a form that cannot be rewritten
	REASON_NAMES_FULL = 84,
	REASON_VIRTUAL_IPS_FULL = 85,
	REASON_VIRTUAL_IP_UNKNOWN = 86, // a connect to a virtual IP that stands for no address

	// Interfaces.
	REASON_OTHER_INTERFACE =
	    87, // a connection goes by one that is not served, or changes its own
};

enum reason_limit {
	REASONS_MAX = 128,
	REASON_FIRST_REFUSAL = 16,
};
