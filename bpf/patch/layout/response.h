// What a connection's responses are searched for, and where their parser is.
#pragma once

#include "common/kernel.h"

// A connection remembers a ring of patterns. The first lie in its reply, and the rest in pages.
#define PATTERNS_MAX 256
#define PATTERNS_AT_HAND 16
#define PAGE_PATTERNS 40

#define RESPONSE_STREAMS 64

// Controls, the space, ! and " are below this. Nearly no key has one, and JSON and prose have many.
#define WORD_BOUND '#'

// A text that has gone out on the connection, and must not come back: a value, or Basic
// credentials with values in them, which have no tag and no secret.
struct pattern {
	u64 hash;
	u64 weight; // in the hash, of the byte before the text
	u64 tag;
	u64 secret;
	u32 length;
	u32 bound; // that none of its bytes is below: WORD_BOUND or 0
};

// What the connection's own direction has sent. It writes this without the reply's lock.
struct requests_sent {
	u64 heads;    // for each of the last HTTP/1.1 requests, whether its method is HEAD
	u32 requests; // of HTTP/1.1
	u32 pattern_count;
	u32 longest;	   // of all patterns so far
	u32 places;	   // of their secrets
	u32 has_unbounded; // one of them has no bound
	u32 reserved;
	u32 cancelled[RESPONSE_STREAMS]; // HTTP/2 streams, by stream_place
	struct pattern patterns[PATTERNS_AT_HAND];
};

INLINE u64 stream_place(u32 stream)
{
	return masked(stream / 2, RESPONSE_STREAMS - 1);
}

// What a response's head says of its body.
enum trait {
	TRAIT_SUCCESS = 1 << 0, // a status below 400
	TRAIT_ERROR = 1 << 1,
	TRAIT_LENGTH = 1 << 2,
	TRAIT_JSON = 1 << 3,
	TRAIT_ENCODED = 1 << 4,
};

// One response's body. HTTP/1.1 has one at a time, as stream 0.
struct body {
	u32 stream;
	u32 budget;	 // bytes that are still to be searched
	u16 tail_length; // see response/tail.c
	u16 traits;
};

struct response_parser {
	u32 answered;	 // HTTP/1.1 requests
	u32 status;	 // of the current HTTP/1.1 response
	u32 swaps;	 // of the connection, at the server's last segment
	u32 lost_stream; // the highest whose body has made way for another's
	u32 traits;	 // of the current head
	u32 tails;	 // pages
	struct body bodies[RESPONSE_STREAMS];
	u8 is_unread;  // and that has yet to be reported
	u8 is_aligned; // see response/http2.c
	u8 reserved[2];
};
