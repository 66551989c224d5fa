// The framing layer: plaintext as content, and the chunk lines or frame headers that cut through
// it. It is the same for requests and for responses.
#pragma once

#include "patch/tls/tls.h"

#define FRAME_HEADER_SIZE 9

enum frame_type {
	FRAME_DATA = 0,
	FRAME_HEADERS = 1,
	FRAME_RST_STREAM = 3,
	FRAME_SETTINGS = 4,
	FRAME_PUSH_PROMISE = 5,
	FRAME_WINDOW_UPDATE = 8,
	FRAME_CONTINUATION = 9,
};

enum frame_flag {
	FLAG_END_STREAM = 0x01,
	FLAG_ACK = 0x01,
	FLAG_END_HEADERS = 0x04,
	FLAG_PADDED = 0x08,
	FLAG_PRIORITY = 0x20,
};

// A walk through the content of frames or chunks.
struct gather {
	u64 left;
	u32 at;
	u32 count;
	u32 padding;
	u32 stream;
	u8 type;
	u8 flags;
	bool closed; // the content ends here
};

struct framing_work {
	struct gather gather;
	LOWER_WORK(tls);
	struct text field; // content without its framing
};

// content_end gives the offset up to which the text ahead is the current content.
INLINE u32 content_end(const struct connection *c, const struct framing_work *w)
{
	return w->ahead.at + min(ahead_left(&w->tls), c->parser.left);
}

// take consumes content. Framing is consumed by moving `at` alone.
INLINE void take(struct connection *c, struct framing_work *w, u32 length)
{
	w->ahead.at += length;
	c->parser.left -= length;
}

// take_opaque consumes what pass_over has left.
INLINE enum step take_opaque(struct connection *c, struct framing_work *w)
{
	u32 length = min(min(c->parser.opaque, c->parser.left), ahead_left(&w->tls));

	take(c, w, length);
	c->parser.opaque -= length;
	return length ? STEP_ON : STEP_MORE;
}

// pass_over leaves content that the parser has no more to learn from.
INLINE enum step pass_over(struct connection *c, u32 length)
{
	c->parser.opaque = length;
	return STEP_ON;
}

// skip_content leaves the rest of the content unread.
INLINE enum step skip_content(struct connection *c)
{
	c->plaintext.skip = c->parser.left;
	c->parser.left = 0;
	return STEP_YIELD;
}

// chunk.c

// chunk_read reads the line before a chunk, at the gather's place, and moves to the chunk's data.
// The gather's padding is the CRLF after the previous chunk.
GLOBAL enum step chunk_read(struct framing_work *w);

// chunk_enter consumes the next chunk's line, and leaves its size in the gather.
INLINE enum step chunk_enter(struct connection *c, struct framing_work *w);

// frame.c

INLINE u32 frame_stream(const u8 *header);

// frame_read reads the frame header at the gather's place, and moves to the frame's content.
GLOBAL enum step frame_read(struct framing_work *w);

// frame_pass_padding is for a frame whose content has ended.
INLINE enum step frame_pass_padding(struct connection *c, struct framing_work *w);

// frame_enter moves the parser to the content of the frame that has been read.
INLINE void frame_enter(struct connection *c, struct framing_work *w);

// gather.c

INLINE void gather_begin(struct connection *c, struct framing_work *w);

// gather copies content from the parser's place into the field buffer, and gives how much it found.
GLOBAL u32 gather(struct connection *c, struct framing_work *w, u32 length);

// content_edit has the field buffer written over that much content at the parser's place. It may go
// on past what has been seen, to the end of the last frame whose header has. It gives the reason
// why that cannot be, or 0.
INLINE enum reason content_edit(struct connection *c, struct framing_work *w, u32 length);

// gather_can_predict says that the rest of that much content comes with no framing in between.
INLINE bool gather_can_predict(const struct framing_work *w, u32 length)
{
	return w->gather.left >= length - w->gather.count;
}
