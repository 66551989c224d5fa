// The request layer: the parsers of what a client sends. They tell the layers below where content
// ends, which place it is in, and which host a request names.
#pragma once

#include "patch/secret/secret.h"

#define HPACK_STATIC_ENTRIES 61
#define HPACK_INTEGER_ROOM 8 // a word is copied faster

struct hpack_head {
	u64 name_id;
	u32 end;
	u32 index;
	struct hpack_entry entry;
	bool indexed;
	bool indexing;
};

struct hpack_string {
	u32 start;
	u32 end;
	bool huffman;
	bool unfinished; // what was decoded of it
};

struct request_work {
	u32 header_length;
	u32 span; // of the content that is rewritten for a value
	u64 name_id;
	u64 integer;		   // see hpack_integer
	struct header_name header; // not first, since the verifier sees a read just before it
	u8 header_slack[HEADER_NAME_SIZE];
	struct hpack_head head;
	struct hpack_string string;
	struct hpack_string value;
	LOWER_WORK(secret);
};

// basic.c

// base64_decode stops at what is no digit, and gives how many were.
GLOBAL u32 base64_decode(struct text *to, struct text *from, u32 start, u32 end);
GLOBAL int base64_encode(struct text *to, u32 start, u32 digits, struct text *from);

// hpack.c and http2_value.c have what a response's fields share with a request's.

INLINE u32 hpack_integer(struct request_work *w, u32 at, u32 prefix);
INLINE enum step hpack_check(struct request_work *w, u32 end);
INLINE enum step hpack_string(struct request_work *w, u32 at);
INLINE u32 hpack_decode(struct request_work *w, struct text *to);
INLINE u64 hpack_slot(const struct connection *c, u32 age);
GLOBAL bool http2_recode(struct request_work *w);

// hpack_archive.c

INLINE void hpack_forget(struct connection *c);

// line.c

INLINE void lines_forget(struct connection *c);

// parser.c

// parser_run reads as much of the text ahead as can be decided on.
GLOBAL enum step parser_run(struct connection *c, struct request_work *w);

// parser_want gives how much is worth decrypting before the parser has asked for more.
INLINE u32 parser_want(const struct connection *c);

INLINE enum text_start parser_text_start(const struct connection *c);

// parser_must_go_on says, of bytes that the parser holds, that the pod will send more without
// waiting for an answer.
INLINE bool parser_must_go_on(const struct connection *c, const struct request_work *w);

// parser_holds_value says that the server has, or is getting, a value that later bytes could
// send somewhere else: one in a request whose head is still open, or in the HPACK table.
INLINE bool parser_holds_value(const struct connection *c)
{
	return c->parser.request.swapped || c->http2.held_count;
}

// parser_ignore ends the reading of a connection whose records are still to be finished.
INLINE void parser_ignore(struct connection *c);
