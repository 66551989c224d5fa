// The framing that can cut through content: HTTP/1.1 chunks (RFC 9112, section 7.1) and HTTP/2
// frames (RFC 9113, section 4.1). Content is gathered out of it, and written back into it.
#pragma once

#include "ahead.h"

#define CHUNK_LINE_MAX 256
#define CHUNK_DIGITS_MAX 15
#define FRAME_HEADER_SIZE 9

enum frame_type {
	FRAME_DATA = 0,
	FRAME_HEADERS = 1,
	FRAME_PUSH_PROMISE = 5,
	FRAME_CONTINUATION = 9,
};

enum frame_flag {
	FLAG_END_STREAM = 0x01,
	FLAG_END_HEADERS = 0x04,
	FLAG_PADDED = 0x08,
	FLAG_PRIORITY = 0x20,
};

// chunk_read reads the line before a chunk, at the gather's place, and moves to the chunk's data.
// The gather's padding is the CRLF after the previous chunk.
GLOBAL int chunk_read(struct work *w)
{
	if (!w)
		return STEP_FAIL;

	struct gather *g = &w->gather;
	struct text *text = &w->ahead.text;
	u32 line = g->at + g->padding, end = text_find_below(text, line, w->ahead.have, ' '), i;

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
		if (i - line >= CHUNK_DIGITS_MAX || !(is_digit(byte) || letter < 6))
			return STEP_FAIL;
		g->left = g->left << 4 | (is_digit(byte) ? byte - '0' : letter + 10);
	}
	g->at = end + 2;
	g->padding = LENGTH("\r\n");
	return STEP_ON;
}

INLINE u32 frame_stream(const u8 *header)
{
	return bpf_ntohl(*(const u32 *)(header + 5)) & 0x7fffffff;
}

// frame_read reads the frame header at the gather's place, and moves to the frame's content.
GLOBAL int frame_read(struct work *w)
{
	if (!w)
		return STEP_FAIL;

	struct gather *g = &w->gather;
	u32 at = g->at + g->padding;
	const u8 *header = text_at(&w->ahead.text, at);

	if (at + FRAME_HEADER_SIZE > w->ahead.have)
		return STEP_MORE;

	u32 length = load_be24(header), type = header[3], flags = header[4];
	u32 padded = type <= FRAME_HEADERS && flags & FLAG_PADDED;
	u32 prefix = padded + (type == FRAME_HEADERS && flags & FLAG_PRIORITY ? 5 : 0);

	if (prefix > length)
		return STEP_FAIL;
	if (at + FRAME_HEADER_SIZE + prefix > w->ahead.have)
		return STEP_MORE;
	g->padding = padded ? header[FRAME_HEADER_SIZE] : 0;
	if (prefix + g->padding > length)
		return STEP_FAIL;
	g->at = at + FRAME_HEADER_SIZE + prefix;
	g->left = length - prefix - g->padding;
	g->type = type;
	g->flags = flags;
	g->stream = frame_stream(header);
	return STEP_ON;
}

INLINE void gather_begin(struct connection *c, struct work *w)
{
	w->gather = (struct gather){
	    .left = c->plaintext.left,
	    .at = w->ahead.at,
	    .padding = c->plaintext.padding,
	    .flags = c->http2.flags,
	};
}

// gather_next moves to the next part of the same content. It fails where the content ends.
INLINE enum step gather_next(struct connection *c, struct work *w)
{
	struct gather *g = &w->gather;
	enum step step;

	if (c->plaintext.protocol != PROTOCOL_HTTP2) {
		step = c->plaintext.request.chunked ? chunk_read(w) : STEP_FAIL;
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

INLINE u32 gather_walk(struct connection *c, struct work *w, u32 length, const bool back)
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

// gather copies content from the parser's place into the field buffer, and gives how much it found.
GLOBAL u32 gather(struct connection *c, struct work *w, u32 length)
{
	return c && w ? gather_walk(c, w, length, false) : 0;
}

// scatter writes the field buffer into the edit buffer, around the framing. It goes on past what
// has been seen, to the end of the last frame whose header has.
GLOBAL u32 scatter(struct connection *c, struct work *w, u32 length)
{
	return c && w ? gather_walk(c, w, length, true) : 0;
}

// gather_can_predict says that the rest of that much content comes with no framing in between.
INLINE bool gather_can_predict(const struct work *w, u32 length)
{
	return w->gather.left >= length - w->gather.count;
}
