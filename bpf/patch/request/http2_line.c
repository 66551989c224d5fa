// The :method and :path of an HTTP/2 request, which may be literals or entries of either table.
#include "private.h"

// The static table has :method with GET and POST, and then :path with / and /index.html.
static const char static_values[4][16] ALIGNED = {"GET", "POST", "/", "/index.html"};
static const u8 static_lengths[4] = {3, 4, 1, 11};

// http2_line_resume is called between frames. If requests have passed unnoted, the table
// may have methods and paths that no rule can be tried on, and the connection is retired.
GLOBAL int http2_line_resume(struct connection *c)
{
	u32 i;

	if (!c)
		return 0;

	struct http2 *h = &c->http2;
	struct request_lines *lines = lines_of(c);

	if (h->held_stale || (lines && lines->last_stream == h->last_stream))
		return 0;
	if (h->has_large_table && h->inserted > HPACK_ENTRIES)
		h->held_stale |= STALE_ENTRY;
	for_range (i, 0, min(h->inserted, HPACK_ENTRIES)) {
		u64 slot = masked(i, HPACK_ENTRIES - 1);
		u8 kind = h->entries[slot].kind;
		union note note = {h->name_ids[slot]};

		// Layout 1 does not tell a method from other pseudo-headers.
		if (kind == FIELD_PSEUDO ||
		    (kind_is_of_line(kind) && (!note.word || note.is_ambiguous)))
			h->held_stale |= STALE_ENTRY;
	}
	return 0;
}

// static_note is for the static table's method or path of that index.
GLOBAL u64 static_note(struct connection *c, struct request_work *w, u32 index)
{
	if (!c || !w)
		return 0;

	u64 which = masked(index - HPACK_METHOD_GET, 3);

	copy_words(&w->temporary, static_values[which], sizeof(static_values[0]));
	return note_make(c, 0, &w->temporary, 0, static_lengths[which]);
}

// http2_indexed_note is for the indexed method or path in the work area's head.
INLINE u64 http2_indexed_note(struct connection *c, struct request_work *w)
{
	return w->head.index > HPACK_STATIC_ENTRIES ? w->head.name_id
						    : static_note(c, w, w->head.index);
}

// http2_label_literal notes the literal that has been decoded into a text, if no rule has done so.
GLOBAL int http2_label_literal(struct connection *c, struct request_work *w, struct text *text,
			       u32 length)
{
	if (!c || !w || c->parser.name_id || !kind_is_of_line(c->http2.kind) ||
	    lines_are_wanted(c) || !journal_is_read())
		return 0;

	union note note = {.in_table = c->http2.indexing, .is_ambiguous = true};

	c->parser.name_id = note_make(c, note.word, text, 0, min(length, EVENT_PATH_SIZE));
	return line_label(c, c->http2.kind, c->parser.name_id);
}

// http2_expect_method is for the field in the work area's head, which lies ahead of the parser.
GLOBAL int http2_expect_method(struct connection *c, struct request_work *w)
{
	if (!c || !w || (lines_are_wanted(c) && !line_lacks(c, FIELD_METHOD)))
		return 0;
	line_expect_method(c, w->head.indexed ? http2_indexed_note(c, w)
					      : note_method(c, false, &w->temporary, 0,
							    hpack_decode(w, &w->temporary)));
	return 0;
}

// http2_line_value notes the literal in the work area's string, before anything is swapped in it.
// The note stays in the parser, for the table, and shows that this has been done.
GLOBAL enum step http2_line_value(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	u32 end = w->string.end, length = 0;

	if (end <= TEXT_MAX && gather(c, &w->framing, end) == end)
		length = hpack_decode(w, &w->temporary);
	else if (end <= TEXT_MAX && !w->gather.closed && !ahead_is_final(&w->tls))
		return c->parser.place && place_is_wanted(c) ? STEP_HOLD : STEP_MORE;
	// An empty text is ambiguous.
	if (length > TEXT_MAX)
		length = 0;
	c->parser.name_id = c->http2.kind == FIELD_PATH
				? note_target(c, c->http2.indexing, &w->temporary, 0, length)
				: note_method(c, c->http2.indexing, &w->temporary, 0, length);
	return line_set(c, w, c->http2.kind, c->parser.name_id);
}
