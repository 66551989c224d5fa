// Gathering content out of its framing, and writing it back.
#include "framing.h"

INLINE void gather_begin(struct connection *c, struct framing_work *w)
{
	w->gather = (struct gather){
	    .left = c->parser.left,
	    .at = w->ahead.at,
	    .padding = c->parser.padding,
	    .flags = c->http2.flags,
	};
}

// gather_next moves to the next part of the same content. It fails where the content ends.
INLINE enum step gather_next(struct connection *c, struct framing_work *w)
{
	struct gather *g = &w->gather;
	enum step step;

	if (c->parser.protocol != PROTOCOL_HTTP2) {
		step = c->parser.request.chunked ? chunk_read(w) : STEP_FAIL;
		return step == STEP_ON && !g->left ? STEP_FAIL : step;
	}
	if (g->flags & (c->http2.in_block ? FLAG_END_HEADERS : FLAG_END_STREAM))
		return STEP_FAIL;
	step = frame_read(w);
	if (step == STEP_ON && (g->type != (c->http2.in_block ? FRAME_CONTINUATION : FRAME_DATA) ||
				g->stream != c->http2.stream))
		return STEP_FAIL;
	return step;
}

INLINE u32 gather_walk(struct connection *c, struct framing_work *w, u32 length, const bool back)
{
	struct gather *g = &w->gather;

	gather_begin(c, w);
	repeat (TEXT_MAX) {
		if (g->count >= length)
			break;
		if (!g->left) {
			u32 at = g->at;
			enum step step = gather_next(c, w);

			if (step == STEP_ON)
				continue;
			g->closed = step == STEP_FAIL;
			g->at = at;
			g->left = 0;
			break;
		}

		u32 part = min(min(g->left, length - g->count),
			       back ? COPY_MAX : min(w->ahead.have - g->at, COPY_MAX));

		if (!part)
			break;
		if (back)
			copy_short(text_at(&w->edit, g->at - w->ahead.at),
				   text_at(&w->field, g->count), part, COPY_MAX);
		else
			copy_short(text_at(&w->field, g->count), text_at(&w->ahead.text, g->at),
				   part, COPY_MAX);
		g->at += part;
		g->left -= part;
		g->count += part;
	}
	return g->count;
}

GLOBAL u32 gather(struct connection *c, struct framing_work *w, u32 length)
{
	return c && w ? gather_walk(c, w, length, false) : 0;
}

// scatter writes the field buffer into the edit buffer, around the framing.
GLOBAL u32 scatter(struct connection *c, struct framing_work *w, u32 length)
{
	return c && w ? gather_walk(c, w, length, true) : 0;
}

INLINE enum reason content_edit(struct connection *c, struct framing_work *w, u32 length)
{
	struct ahead *a = &w->ahead;

	if (a->at < a->released)
		return REASON_TOO_LATE;
	// Framing in the midst of the content stays as it is.
	if (c->parser.left < length)
		text_copy(&w->edit, 0, &a->text, a->at, a->have - a->at);
	scatter(c, w, length);

	u32 size = w->gather.at - a->at;

	soil(&w->tls, size);
	if (w->gather.count != length || size > TEXT_MAX)
		return REASON_FIELD_TOO_LONG;
	edit_begin(c, a->at, size);
	c->edit.known = min(size, a->have - a->at);
	return 0;
}
