// The response layer: the parsers of what a server sends. They search it for the texts that the
// connection has sent, and turn each match into an edit that masks it.
//
// Nothing here depends on a match of less than a whole text. Any other rule would let the pod test
// guesses through a server that reflects its input.
#pragma once

#include "patch/request/request.h"

// What the connection's own direction knows.
struct client {
	struct reply_key key;
	u32 swaps;
	enum protocol protocol; // unknown until it has sent data
	enum tls_version version;
	bool has_explicit_nonce;
	bool is_followed;
};

// A search through a text, one pattern after the other.
struct search {
	u32 from;
	u32 to;
	u32 at;
	u32 first; // match so far
	u32 left;  // patterns
};

struct response_work {
	struct pattern found;
	struct search search;
	u32 spare_bits; // see field_shorten
	struct client client;
	bool is_overdue; // bytes have been held for so long that the server may be waiting
	bool has_masked; // since the text ahead was filled
	LOWER_WORK(request);
};

// parser.c

// response_run reads as much of the text ahead as can be decided on.
GLOBAL enum step response_run(struct reply *reply, struct response_work *w);

// response_want gives how much is worth decrypting before the parser has asked for more.
INLINE u32 response_want(struct reply *reply, const struct response_work *w);

// response_lose_framing has all that follows searched as it is, since any of it may be a head.
INLINE enum step response_lose_framing(struct reply *reply);

// response_note_swaps has a stream with no framing searched anew after each swap.
INLINE void response_note_swaps(struct reply *reply, u32 swaps);
INLINE bool response_has_new_swaps(const struct reply *reply, u32 swaps);

// body.c

// body_is_error says that an error's body is being searched.
INLINE bool body_is_error(struct reply *reply);

// tail.c

INLINE void tails_forget(struct reply *reply);
