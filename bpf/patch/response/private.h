// What the files of this folder share, and no other layer uses.
#pragma once

#include "response.h"

// Of HTTP/1.1.
enum response_state {
	AT_STATUS = 0,
	AT_FIELD = 1,
	IN_LINE = 2, // after a match
	IN_BODY = 3,
};

// How far into a body a value may start and be found, unless its policy says `mask: all`.
#define ERROR_SEARCHED 65536
#define START_SEARCHED 4096
#define ALL_SEARCHED (~0U)

// The positions that one search decides on.
#define SEARCH_STRIDE 4096

// The fields that bear on a body.
enum response_field {
	RESPONSE_OTHER = 0,
	RESPONSE_STATUS = 1,
	RESPONSE_LENGTH = 2,
	RESPONSE_TYPE = 3,
	RESPONSE_ENCODING = 4,
	RESPONSE_TRANSFER = 5,
};

// mask.c

// mask_find gives the offset of the first whole pattern, which it puts into the work area, or `to`.
GLOBAL u32 mask_find(struct reply *reply, struct response_work *w, struct text *text, u32 from,
		     u32 to);

// mask_write overwrites the pattern that was found at an offset, and reports it.
GLOBAL int mask_write(struct reply *reply, struct response_work *w, struct text *text, u32 at);

// mask_edit has the field buffer written over that much content, and passes over it.
INLINE enum step mask_edit(struct reply *reply, struct response_work *w, u32 length);

// mask_here masks the pattern that was found at the parser's place.
INLINE enum step mask_here(struct reply *reply, struct response_work *w);

// field.c

GLOBAL enum response_field field_of_name(struct text *text, u32 from, u32 to);

// field_trait gives what a field's value says of the body, or 0.
GLOBAL enum trait field_trait(enum response_field field, struct text *text, u32 from, u32 to);

// text_has_word looks for up to 7 letters, in any case, as they lie in memory.
GLOBAL bool text_has_word(struct text *text, u32 from, u32 to, u64 word);

// body.c

// body_of gives the place for the current stream's body, which may have another's.
INLINE struct body *body_of(struct reply *reply)
{
	return &reply->response.bodies[stream_place(reply->connection.http2.stream)];
}

INLINE bool body_is_own(struct reply *reply)
{
	return body_of(reply)->stream == reply->connection.http2.stream;
}

// body_fetch brings the current stream's body back to its place, if it was moved to another.
GLOBAL int body_fetch(struct reply *reply);

// body_begin is called where a head has ended.
GLOBAL int body_begin(struct reply *reply, u32 traits);

INLINE void body_end(struct reply *reply);
GLOBAL enum step body_search(struct reply *reply, struct response_work *w);

// tail.c

// tail_start gives the first offset from which a pattern could reach past the text's end.
GLOBAL u32 tail_start(struct reply *reply, struct text *text, u32 from, u32 to);

GLOBAL bool tail_save(struct reply *reply, struct response_work *w, struct text *text, u32 from,
		      u32 to);
GLOBAL bool tail_load(struct reply *reply, struct response_work *w);
GLOBAL int tail_drop(struct reply *reply, struct body *body);

// http1.c

INLINE enum step http1_response_framing(struct reply *reply, struct response_work *w);
INLINE enum step http1_response_content(struct reply *reply, struct response_work *w);
INLINE bool http1_response_is_in_body(const struct parser *p);

// http2.c

GLOBAL enum step http2_response_framing(struct reply *reply, struct response_work *w);
INLINE enum step http2_response_content(struct reply *reply, struct response_work *w);

// http2_field.c

enum field_part {
	PART_START = 0,
	PART_NAME = 1,
	PART_VALUE = 2,
};

GLOBAL enum step field_start(struct reply *reply, struct response_work *w);
GLOBAL enum step field_string(struct reply *reply, struct response_work *w);

// parser.c

// response_unframe takes all that follows for one body.
INLINE enum step response_unframe(struct reply *reply);
