// What the files of this folder share, and no other layer uses.
#pragma once

#include "request.h"

#define HEADER_NAME_MASK (HEADER_NAME_SIZE - 1)
#define HEADER_LENGTH_MAX 1024

#define name_is(w, literal) \
	((w)->header_length == LENGTH(literal) && starts_with((w)->header.text, literal))
#define name_ends(w, literal)                                                                   \
	((w)->header_length >= LENGTH(literal) &&                                               \
	 starts_with(                                                                           \
	     &(w)->header.text[masked((w)->header_length - LENGTH(literal), HEADER_NAME_MASK)], \
	     literal))

#define BASIC_SCHEME "basic "

enum http1_state {
	HTTP1_METHOD = 0,
	HTTP1_TARGET = 1,
	HTTP1_NAME = 2,
	HTTP1_SCHEME = 3, // at the start of the value of Authorization
	HTTP1_BASIC = 4,
	HTTP1_VALUE = 5,
	HTTP1_BODY = 6,
	HTTP1_ENCODING = 7, // in the value of Accept-Encoding
	HTTP1_OFFER = 8,    // in that of another header that offers compression
};

#define HPACK_USUAL_SIZE 4096
#define HPACK_INDEXED 0x80

// The static table's names that say which host a request is for.
#define HPACK_AUTHORITY 1
#define HPACK_HOST 38

// Its methods and paths, and its one field that asks for compression.
#define HPACK_METHOD_GET 2
#define HPACK_PATH_ROOT 4
#define HPACK_PATH_INDEX 5
#define HPACK_ACCEPT_ENCODING 16

#define HTTP2_PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

INLINE bool kind_is_of_line(enum field_kind kind)
{
	return kind == FIELD_METHOD || kind == FIELD_PATH;
}

INLINE bool kind_overrides(enum field_kind kind)
{
	return kind == FIELD_METHOD_OVERRIDE || kind == FIELD_PATH_OVERRIDE;
}

// header.c

GLOBAL u32 header_read(struct request_work *w, struct text *text, u32 from, u32 to);
INLINE bool header_may_be_special(u8 first, u32 length);
INLINE bool header_may_be_basic(const u8 *colon);
INLINE enum field_kind header_kind(struct request_work *w, bool wants_id);
INLINE void header_enter(struct connection *c, enum field_kind kind, u64 name_id);
INLINE enum step request_set_host(struct connection *c, struct request_work *w,
				  enum host_check host);
INLINE enum step request_end_head(struct connection *c, struct request_work *w);

// echo.c

GLOBAL bool method_echoes(struct text *text, u32 from, u32 to);
INLINE enum step request_set_echo(struct connection *c, struct request_work *w);

// target.c

GLOBAL u32 path_end(struct text *text, u32 from, u32 to);
GLOBAL bool path_is_ambiguous(struct text *text, u32 from, u32 to);
GLOBAL bool query_is_ambiguous(struct text *text, u32 from, u32 to);
GLOBAL bool method_is_ambiguous(struct text *text, u32 from, u32 to);

// line.c

GLOBAL int line_begin(struct connection *c);
GLOBAL u64 note_make(struct connection *c, u64 flags, struct text *text, u32 from, u32 to);
GLOBAL u64 note_method(struct connection *c, bool in_table, struct text *text, u32 from, u32 to);
GLOBAL u64 note_target(struct connection *c, bool in_table, struct text *text, u32 from, u32 to);

// line_refuse fails, for the work area's match, in a request that has a value already.
GLOBAL enum step line_refuse(struct connection *c, struct request_work *w, enum reason reason);

// line_set_ambiguous fails if a rule has let a value into the head, which must then never end.
GLOBAL enum step line_set_ambiguous(struct connection *c, struct request_work *w);

// line_set gives the request its method or its path. A second one makes it ambiguous.
GLOBAL enum step line_set(struct connection *c, struct request_work *w, enum field_kind kind,
			  u64 note);

// line_label is line_set for reports only. No rule passes such a line.
GLOBAL int line_label(struct connection *c, enum field_kind kind, u64 note);

GLOBAL bool line_lacks(struct connection *c, enum field_kind kind);

// line_expect_method is for one that a look ahead has found.
INLINE void line_expect_method(struct connection *c, u64 note);

// first_line.c

GLOBAL int first_line_begin(struct connection *c, struct request_work *w, u32 method_length,
			    u32 known);
GLOBAL int first_line_extend(struct connection *c, struct request_work *w);

// encoding.c

INLINE bool encoding_is_unwanted(const struct connection *c)
{
	return c->destination.places & PLACE_RESPONSE;
}

GLOBAL enum step http1_encoding(struct connection *c, struct request_work *w);
GLOBAL enum step http2_encoding(struct connection *c, struct request_work *w,
				struct hpack_entry *entry);
GLOBAL enum step http2_indexed_encoding(struct connection *c, struct request_work *w);

// basic.c

GLOBAL enum step swap_basic(struct connection *c, struct request_work *w, u32 start);

// http1_recall.c

INLINE void http1_note_host(struct connection *c, const u8 *line, u32 length);
INLINE bool http1_recall_host(struct connection *c, struct request_work *w);
INLINE void http1_note_value(struct connection *c, struct request_work *w);
INLINE bool http1_recall_value(struct connection *c, struct request_work *w);

// http1_value.c

INLINE enum step http1_enter(struct connection *c, enum http1_state state);
INLINE void http1_begin_request(struct connection *c, const struct request_work *w,
				enum host_check host);
INLINE enum step http1_next_request(struct connection *c);
INLINE enum host_check http1_host_check(struct connection *c, struct text *text, u32 from, u32 to);
INLINE enum step http1_swap_short(struct connection *c, struct request_work *w);
INLINE enum step http1_scan(struct connection *c, struct request_work *w, u8 bound, bool *ended);
GLOBAL enum step http1_value(struct connection *c, struct request_work *w);
INLINE enum step http1_scheme(struct connection *c, struct request_work *w);
INLINE enum step http1_basic(struct connection *c, struct request_work *w);

// http1_line.c

GLOBAL enum step http1_method(struct connection *c, struct request_work *w);
GLOBAL enum step http1_target(struct connection *c, struct request_work *w);

// http1_plain.c

GLOBAL int http1_pass_plain(struct connection *c, struct request_work *w);

// http1.c

INLINE enum step http1_framing(struct connection *c, struct request_work *w);
INLINE enum step http1_content(struct connection *c, struct request_work *w);

// hpack_archive.c

GLOBAL int hpack_archive(struct connection *c, struct request_work *w);
GLOBAL bool hpack_unarchive(struct connection *c, struct request_work *w, u32 number);

// hpack.c

GLOBAL enum step hpack_head(struct connection *c, struct request_work *w, u32 at, u32 unseen);
INLINE u32 hpack_put_length(struct request_work *w, u32 length);
GLOBAL int hpack_put_filler(struct request_work *w, u32 at, u32 end);

// hpack_table.c

INLINE void hpack_insert(struct connection *c, struct request_work *w, struct hpack_entry entry);
INLINE enum step hpack_use(struct connection *c, struct request_work *w);

// http2_line.c

GLOBAL int http2_line_resume(struct connection *c);
GLOBAL u64 static_note(struct connection *c, struct request_work *w, u32 index);
INLINE u64 http2_indexed_note(struct connection *c, struct request_work *w);
GLOBAL int http2_label_literal(struct connection *c, struct request_work *w, struct text *text,
			       u32 length);
GLOBAL int http2_expect_method(struct connection *c, struct request_work *w);
GLOBAL enum step http2_line_value(struct connection *c, struct request_work *w);

// http2_value.c

GLOBAL enum step http2_look_past_path(struct connection *c, struct request_work *w, u32 unseen);
INLINE enum step http2_swap_value(struct connection *c, struct request_work *w);

// http2_retire.c

GLOBAL enum step http2_retire(struct connection *c, struct request_work *w);

// http2_stir.c

GLOBAL enum step http2_stir(struct connection *c, struct request_work *w);

// http2.c

GLOBAL enum step http2_framing(struct connection *c, struct request_work *w);
INLINE enum step http2_content(struct connection *c, struct request_work *w);

// login.c

INLINE enum step login_begin(struct connection *c, u8 first);
INLINE enum step login_framing(struct connection *c, struct request_work *w);
INLINE enum step login_content(struct connection *c, struct request_work *w);
