// The server's direction of a followed connection, whose responses are searched for values.
#pragma once

#include "connection.h"

#define PATTERNS_MAX 32
#define RESPONSE_STREAMS 64

// Set in the id of a reply, so that its pages and copies are not its connection's.
#define REPLY_ID (1ULL << 63)

// A text that has gone out on the connection, and must not come back: a value, or Basic
// credentials with values in them, which have no tag and no secret.
struct pattern {
	u64 hash;
	u64 tag;
	u64 secret;
	u32 length;
	u32 reserved;
};

// What the connection's own direction has sent. It writes this without the reply's lock.
struct requests_sent {
	u64 heads;    // for each of the last HTTP/1.1 requests, whether its method is HEAD
	u32 requests; // of HTTP/1.1
	u32 pattern_count;
	struct pattern patterns[PATTERNS_MAX]; // the newest
};

// One response's body. In HTTP/1.1 there is one at a time.
struct body {
	u32 stream;
	u32 budget;	 // bytes that are still to be searched
	u16 tail_length; // see response/tail.c
	u8 is_error;
	u8 has_length;
};

struct response_parser {
	struct body body;
	u32 answered;	 // HTTP/1.1 requests
	u32 status;	 // of the current HTTP/1.1 response
	u32 swaps;	 // of the connection, when a stream with no framing was last searched
	u32 lost_stream; // the highest whose body has made way for another's
	u32 tails;
	u8 is_encoded; // the current head has a Content-Encoding
	u8 reserved[31];
	struct body bodies[RESPONSE_STREAMS];
};

// The pod's TCP holds the bytes that came ahead of a gap, and uses them once that is closed; see
// tcp/delivery.c.
struct delivery {
	u32 early_end;
	u32 stale_end; // of those among them that have since been patched
};

struct reply {
	struct connection connection;
	struct delivery delivery;
	struct response_parser response;
	struct requests_sent sent;
};

struct reply_key {
	u64 pod;
	u64 connection;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, CONNECTIONS_MAX);
	__type(key, struct reply_key);
	__type(value, struct reply);
	PINNED;
} reply_streams SEC(".maps");

INLINE bool is_reply(const struct connection *c)
{
	return c->id & REPLY_ID;
}

// reply_of gives NULL for a connection whose responses are not read.
INLINE struct reply *reply_of(const struct connection *c)
{
	return bpf_map_lookup_elem(&reply_streams,
				   &(struct reply_key){c->key.pod, c->id & ~REPLY_ID});
}
