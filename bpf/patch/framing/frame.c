// The frames of HTTP/2: RFC 9113, section 4.1.
#include "framing.h"

INLINE u32 frame_stream(const u8 *header)
{
	return bpf_ntohl(*(const u32 *)(header + 5)) & 0x7fffffff;
}

GLOBAL enum step frame_read(struct framing_work *w)
{
	if (!w)
		return STEP_FAIL;

	struct gather *g = &w->gather;
	u32 at = g->at + g->padding;
	const u8 *header = text_at(&w->ahead.text, at);

	if (at + FRAME_HEADER_SIZE > w->ahead.have)
		return STEP_MORE;

	u32 length = load_be24(header), type = header[3], flags = header[4];
	u32 padded = (type <= FRAME_HEADERS || type == FRAME_PUSH_PROMISE) && flags & FLAG_PADDED;
	u32 prefix = padded + (type == FRAME_PUSH_PROMISE			? 4
			       : type == FRAME_HEADERS && flags & FLAG_PRIORITY ? 5
										: 0);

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

INLINE enum step frame_pass_padding(struct connection *c, struct framing_work *w)
{
	u32 length = min(c->parser.padding, ahead_left(&w->tls));

	w->ahead.at += length;
	c->parser.padding -= length;
	return length ? STEP_ON : STEP_MORE;
}

INLINE void frame_enter(struct connection *c, struct framing_work *w)
{
	const struct gather *frame = &w->gather;

	w->ahead.at = frame->at;
	c->parser.left = frame->left;
	c->parser.padding = frame->padding;
	c->http2.stream = frame->stream;
	c->http2.flags = frame->flags;
	c->http2.type = frame->type;
}
