// Driving the parser of the protocol that the client speaks.
#include "private.h"

#define HEAD_WANT 1024

// Enough to read the framing between two pieces of a body that is skipped.
#define RESPONSE_FRAMING_WANT 16

// After a match more may follow, and each has the text ahead filled anew.
#define NEXT_MATCH_WANT 256

INLINE enum step response_unframe(struct reply *reply)
{
	struct connection *c = &reply->connection;

	c->parser = (struct parser){.left = UNFRAMED, .protocol = PROTOCOL_OTHER};
	c->http2.stream = 0;
	body_begin(reply, TRAIT_SUCCESS);
	return STEP_ON;
}

INLINE enum step response_lose_framing(struct reply *reply)
{
	response_unframe(reply);
	body_of(reply)->budget = ALL_SEARCHED;
	reply->connection.plaintext.skip = 0;
	reply->response.is_unread = true;
	return STEP_ON;
}

INLINE bool response_has_new_swaps(const struct reply *reply, u32 swaps)
{
	return unlikely(reply->connection.parser.protocol == PROTOCOL_OTHER) &&
	       swaps != reply->response.swaps;
}

INLINE void response_note_swaps(struct reply *reply, u32 swaps)
{
	struct connection *c = &reply->connection;
	struct body *body = &reply->response.bodies[0];
	bool has_new = response_has_new_swaps(reply, swaps);

	reply->response.swaps = swaps;
	if (!has_new)
		return;
	body->budget = reply->sent.places & PLACE_WHOLE_RESPONSE || body->budget == ALL_SEARCHED
			   ? ALL_SEARCHED
			   : body->tail_length + START_SEARCHED;
	c->parser.left = UNFRAMED;
	c->plaintext.skip = 0;
}

INLINE enum step response_step(struct reply *reply, struct response_work *w)
{
	struct connection *c = &reply->connection;
	struct parser *p = &c->parser;

	if (unlikely(p->protocol == PROTOCOL_UNKNOWN)) {
		p->protocol = w->client.protocol;
		p->left = p->protocol == PROTOCOL_HTTP2 ? 0 : UNFRAMED;
		return p->protocol == PROTOCOL_OTHER ? response_unframe(reply) : STEP_ON;
	}
	if (!p->left)
		return p->protocol == PROTOCOL_HTTP2 ? http2_response_framing(reply, w)
						     : http1_response_framing(reply, w);
	if (p->opaque)
		return take_opaque(c, &w->framing);
	return p->protocol == PROTOCOL_HTTP2   ? http2_response_content(reply, w)
	       : p->protocol == PROTOCOL_HTTP1 ? http1_response_content(reply, w)
					       : body_search(reply, w);
}

GLOBAL enum step response_run(struct reply *reply, struct response_work *w)
{
	if (!reply || !w)
		return STEP_FAIL;

	enum step step = STEP_ON;

	w->has_masked = false;
	repeat (8 * TEXT_MAX) {
		step = response_step(reply, w);
		if ((step == STEP_MORE || step == STEP_HOLD) && ahead_is_final(&w->tls))
			step = fail(w, REASON_FIELD_TOO_LONG);
		if (step == STEP_FAIL && w->failure != REASON_UNMASKABLE_ECHO &&
		    reply->connection.parser.protocol != PROTOCOL_OTHER)
			step = response_lose_framing(reply);
		if (step != STEP_ON)
			break;
	}
	// Or the compiler computes the result from a register that the verifier finds unset.
	barrier_var(step);
	return step == STEP_ON ? fail(w, REASON_HTTP_MALFORMED) : step;
}

INLINE u32 response_want(struct reply *reply, const struct response_work *w)
{
	const struct connection *c = &reply->connection;
	const struct body *body = body_of(reply);
	u32 longest = reply->sent.longest;
	bool in_body =
	    c->parser.protocol == PROTOCOL_HTTP2
		? c->http2.type == FRAME_DATA &&
		      (c->parser.left || !(c->http2.flags & FLAG_END_STREAM))
		: c->parser.protocol == PROTOCOL_OTHER || http1_response_is_in_body(&c->parser);

	if (!in_body)
		return HEAD_WANT;
	if (!body->budget || !longest)
		return RESPONSE_FRAMING_WANT;
	return min(min(body->budget, w->has_masked ? NEXT_MATCH_WANT : SEARCH_STRIDE) + 2 * longest,
		   TEXT_MAX);
}
