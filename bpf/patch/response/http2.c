// The frames of a server: RFC 9113.
#include "private.h"

INLINE enum step http2_response_end_block(struct reply *reply, struct response_work *w)
{
	struct connection *c = &reply->connection;

	c->http2.in_block = false;
	if (c->parser.opaque || c->parser.state != PART_START)
		return fail(w, REASON_HTTP_MALFORMED);
	if (c->http2.body_open)
		body_begin(reply, reply->response.traits);
	return STEP_ON;
}

// frame_is_early says whether these bytes are the header of a frame that a server may begin with.
INLINE bool frame_is_early(const u8 *header)
{
	u32 length = load_be24(header), flags = header[4], stream = frame_stream(header);

	switch (header[3]) {
	case FRAME_SETTINGS:
		return !stream &&
		       (flags == FLAG_ACK ? !length : !flags && length < 256 && !(length % 6));
	case FRAME_WINDOW_UPDATE:
		return !flags && length == 4;
	case FRAME_HEADERS:
		return stream % 2 && stream < 1024 && length <= RECORD_CONTENT_MAX;
	default:
		return false;
	}
}

// The server's first records have passed unread, and may have ended amid a frame. So bytes are
// passed over until a frame comes that must answer the client.
INLINE bool frames_align(struct reply *reply, const u8 *header)
{
	if (!frame_is_early(header))
		return false;
	reply->response.is_aligned = header[3] == FRAME_HEADERS || header[4] == FLAG_ACK;
	return true;
}

// http2_response_framing is called where a frame's content has ended.
GLOBAL enum step http2_response_framing(struct reply *reply, struct response_work *w)
{
	if (!reply || !w)
		return STEP_FAIL;

	struct connection *c = &reply->connection;
	struct http2 *h = &c->http2;
	const struct gather *frame = &w->gather;

	if (h->in_block && h->flags & FLAG_END_HEADERS)
		return http2_response_end_block(reply, w);
	if (h->type == FRAME_DATA && h->flags & FLAG_END_STREAM && body_is_own(reply))
		body_end(reply);
	if (c->parser.padding)
		return frame_pass_padding(c, &w->framing);
	if (unlikely(!reply->response.is_aligned) && ahead_left(&w->tls) >= FRAME_HEADER_SIZE &&
	    !frames_align(reply, ahead_here(&w->tls))) {
		w->ahead.at++;
		return STEP_ON;
	}
	gather_begin(c, &w->framing);

	enum step step = frame_read(&w->framing);

	if (step == STEP_MORE)
		return step;
	if (step != STEP_ON || h->in_block != (frame->type == FRAME_CONTINUATION))
		return fail(w, REASON_HTTP_MALFORMED);
	frame_enter(c, &w->framing);

	bool may_be_lost = h->stream && h->stream <= reply->response.lost_stream;

	if (unlikely(may_be_lost) && !body_is_own(reply))
		body_fetch(reply);
	if ((h->type == FRAME_HEADERS || h->type == FRAME_RST_STREAM) && body_is_own(reply))
		body_end(reply);
	if (h->type == FRAME_HEADERS || h->type == FRAME_PUSH_PROMISE) {
		h->in_block = true;
		h->body_open = h->type == FRAME_HEADERS && !(h->flags & FLAG_END_STREAM);
		reply->response.traits = 0;
	}
	// It may be one that has made way for another, before all of its start was searched.
	if (unlikely(may_be_lost) && h->type == FRAME_DATA && !body_is_own(reply))
		body_begin(reply, 0);
	return STEP_ON;
}

INLINE enum step http2_response_content(struct reply *reply, struct response_work *w)
{
	struct connection *c = &reply->connection;

	if (c->http2.in_block)
		return c->parser.state == PART_START ? field_start(reply, w)
						     : field_string(reply, w);
	return c->http2.type == FRAME_DATA && body_is_own(reply) ? body_search(reply, w)
								 : skip_content(c);
}
