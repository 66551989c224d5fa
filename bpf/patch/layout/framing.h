// Where the parser is in the plaintext, and what it knows of the request and of the server's HPACK
// table.
#pragma once

#include "common/kernel.h"

#define HPACK_ENTRIES 128 // all that fit in a table of the usual 4,096 bytes
#define HPACK_HELD_MAX 8

// What is left of content that has no length. No stream brings it down to half.
#define UNFRAMED (~0ULL)

enum protocol {
	PROTOCOL_UNKNOWN = 0,
	PROTOCOL_HTTP1 = 1,
	PROTOCOL_HTTP2 = 2,
	PROTOCOL_OTHER = 3,   // a stream with no framing, for `in: anywhere`
	PROTOCOL_IGNORED = 4, // no longer read
	PROTOCOL_LOGIN = 5, // Redis or PostgreSQL; as PROTOCOL_OTHER, layout 1 would keep its place
};

enum field_kind {
	FIELD_OTHER = 0,
	FIELD_CREDENTIAL = 1,	 // only in HPACK tables from layout 1, and not read for Basic
	FIELD_AUTHORIZATION = 2, // any credential header
	FIELD_HOST = 3,
	FIELD_CONTENT_LENGTH = 4,
	FIELD_TRANSFER_ENCODING = 5,
	FIELD_UPGRADE = 6,
	// From here on are the pseudo-headers, and those that stand in for one.
	FIELD_PSEUDO = 7,
	FIELD_AUTHORITY = 8,
	FIELD_PATH = 9,
	FIELD_METHOD_OVERRIDE = 10,
	FIELD_ECHO = 11, // an entry in the HPACK table whose value is a method that echoes
	FIELD_METHOD = 12,
	FIELD_PATH_OVERRIDE = 13,
	FIELD_ACCEPT_ENCODING = 14, // no pseudo-header
};

// Why a connection is to be retired.
enum stale {
	STALE_VALUE = 1 << 0, // a value in the table has been rotated or revoked
	STALE_ENTRY = 1 << 1, // an entry could keep a value from a request that its rules allow
};

enum host_check {
	HOST_UNSEEN = 0,
	HOST_AGREES = 1,
	HOST_DIFFERS = 2,
};

struct request {
	u64 content_length; // or the arguments that a Redis command has left
	u8 host;
	u8 host_ahead; // what a look ahead expects of a host that comes after a placeholder
	u8 swapped;    // its head, which has not ended, carries a value
	u8 needs_host; // and that value is only for some hosts
	u8 body_seen;
	u8 has_content_length;
	u8 chunked;
	u8 is_http_1_0;
	u8 in_trailers;
	u8 ends_with;  // the reason why nothing after this head is read, or 0
	u8 echoes;     // it asks to be sent back
	u8 held_asked; // a bit for each value in http2.held that the policy has allowed in it
	u32 start;     // its position
};

// Where the parser is.
struct parser {
	u64 left;	 // content bytes before the next piece of framing
	u64 name_id;	 // of the current header, in header_names
	u64 line;	 // position of the current HTTP/1.1 header
	u32 opaque;	 // content bytes that the parser has no more to learn from
	u32 place;	 // of the current content
	u32 padding;	 // framing that follows it, and says nothing
	u32 head_length; // of the last HTTP/1.1 request; the next is likely to be alike
	enum protocol protocol;
	u32 state; // the protocol's own
	struct request request;
};

// What matters of an entry in the server's dynamic table.
struct hpack_entry {
	u8 kind;
	union {
		u8 host;	// for :authority and host
		u8 held_set;	// a bit for the place of each of its values; layout 1 sets none
		u8 is_identity; // for accept-encoding
		u8 refusal;	// why its placeholder was not swapped
		u8 traits;	// in a reply
	};
	u8 held; // 1 + the last such place in http2.held, or 0 if it has no value
	union {
		u8 needs_host;
		u8 refused; // if it has no value: 1 + the place of a placeholder in it, or 0
	};
};

struct held_value {
	u64 tag;
	u64 secret;
};

struct http2 {
	u32 stream;   // of the current frame
	u8 body_open; // the last request to be seen has more to send
	u8 echo_seen;
	u8 has_large_table; // see request/hpack_archive.c
	u8 is_retired;	    // see request/http2_retire.c
	u32 last_stream;
	u32 inserted; // the newest entry is at inserted - 1
	u8 type;
	u8 flags;
	u8 in_block;
	u8 kind; // of the field whose value comes next
	u8 indexing;
	u8 other_host_seen;
	u8 held_count; // more than HPACK_HELD_MAX when some are not listed
	u8 held_stale; // of enum stale
	struct held_value held[HPACK_HELD_MAX];
	struct hpack_entry entries[HPACK_ENTRIES];
	u64 name_ids[HPACK_ENTRIES];
};
