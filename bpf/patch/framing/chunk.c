// The chunks of HTTP/1.1: RFC 9112, section 7.1.
#include "framing.h"

#define CHUNK_LINE_MAX 256
#define CHUNK_DIGITS_MAX 15

GLOBAL enum step chunk_read(struct framing_work *w)
{
	if (!w)
		return STEP_FAIL;

	struct gather *g = &w->gather;
	struct text *text = &w->ahead.text;
	u32 line = g->at + g->padding, end = text_find_below(text, line, w->ahead.have, ' '), i;

	for_range (i, end, w->ahead.have) {
		if (*text_at(text, i) == '\r' || *text_at(text, i) == '\n')
			break;
		end = i + 1;
	}

	if (end + 2 > w->ahead.have)
		return w->ahead.have < line + CHUNK_LINE_MAX ? STEP_MORE : STEP_FAIL;
	if ((g->padding && !starts_with(text_at(text, g->at), "\r\n")) ||
	    !starts_with(text_at(text, end), "\r\n") || end == line)
		return STEP_FAIL;

	g->left = 0;
	for_range (i, line, end) {
		u8 byte = *text_at(text, i), letter = to_lower(byte) - 'a';

		if (byte == ';' && i > line)
			break;
		// Some servers pad the size.
		if (is_blank(byte) && i > line)
			continue;
		if (i - line >= CHUNK_DIGITS_MAX || !(is_digit(byte) || letter < 6) ||
		    (i > line && is_blank(*text_at(text, i - 1))))
			return STEP_FAIL;
		g->left = g->left << 4 | (is_digit(byte) ? byte - '0' : letter + 10);
	}
	g->at = end + 2;
	g->padding = LENGTH("\r\n");
	return STEP_ON;
}

// chunk_pass_end consumes the CRLF after a chunk at once, since the next may come under another
// key.
INLINE void chunk_pass_end(struct connection *c, struct framing_work *w)
{
	struct parser *p = &c->parser;

	if (p->padding && ahead_left(&w->tls) >= p->padding &&
	    starts_with(ahead_here(&w->tls), "\r\n")) {
		w->ahead.at += p->padding;
		p->padding = 0;
	}
}

INLINE enum step chunk_enter(struct connection *c, struct framing_work *w)
{
	chunk_pass_end(c, w);
	gather_begin(c, w);

	enum step step = chunk_read(w);

	if (step != STEP_ON)
		return step == STEP_MORE ? step : fail(w, REASON_HTTP_MALFORMED);
	w->ahead.at = w->gather.at;
	c->parser.padding = w->gather.padding;
	return STEP_ON;
}
