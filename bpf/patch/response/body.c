// Searching a body as it comes.
//
// Its last bytes may be the start of a value, whatever they are, so the cursor lags behind by the
// longest pattern. Where the client may be waiting for them they are let in, and saved as the
// body's tail. A match that starts there cannot be masked.
#include "private.h"

// body_note_lost is for a body that leaves its place.
INLINE void body_note_lost(struct reply *reply, const struct body *body)
{
	if (body->budget && body->stream > reply->response.lost_stream)
		reply->response.lost_stream = body->stream;
}

// body_exchange puts another body into the current stream's place.
INLINE void body_exchange(struct reply *reply, struct body *other)
{
	struct body *body = body_of(reply), moved = *body;

	body_note_lost(reply, body);
	*body = *other;
	*other = moved;
}

GLOBAL int body_fetch(struct reply *reply)
{
	u32 i;

	if (!reply)
		return 0;
	for_range (i, 0, RESPONSE_STREAMS) {
		struct body *other = &reply->response.bodies[masked(i, RESPONSE_STREAMS - 1)];

		if (other->stream == reply->connection.http2.stream) {
			body_exchange(reply, other);
			break;
		}
	}
	return 0;
}

// Any other body can be begun anew, and is then only searched further.
INLINE bool body_must_stay(const struct reply *reply, const struct body *body)
{
	return body->tail_length &&
	       reply->sent.cancelled[stream_place(body->stream)] != body->stream;
}

// body_make_way moves the body that has the current stream's place to one that is free, or else to
// one that can be given up.
GLOBAL int body_make_way(struct reply *reply)
{
	u32 i;

	if (!reply)
		return 0;
	for_range (i, 1, 2 * RESPONSE_STREAMS) {
		// From the place whose turn is furthest off.
		struct body *other =
		    &reply->response.bodies[stream_place(reply->connection.http2.stream - 2 * i)];

		if (!other->budget || (i > RESPONSE_STREAMS && !body_must_stay(reply, other))) {
			body_exchange(reply, other);
			break;
		}
	}
	return 0;
}

GLOBAL int body_begin(struct reply *reply, u32 traits)
{
	if (!reply)
		return 0;

	struct body *body = body_of(reply);

	if (unlikely(body_must_stay(reply, body)) && !body_is_own(reply))
		body_make_way(reply);
	body_note_lost(reply, body);
	body_end(reply);
	*body = (struct body){
	    .stream = reply->connection.http2.stream,
	    .budget = reply->sent.places & PLACE_WHOLE_RESPONSE ? ALL_SEARCHED
		      : traits & TRAIT_SUCCESS			? START_SEARCHED
								: ERROR_SEARCHED,
	    .traits = traits,
	};
	return 0;
}

// body_spend counts positions that are decided on, from the start of the tail, and drops that.
INLINE void body_spend(struct reply *reply, struct body *body, u32 length)
{
	if (body->tail_length)
		tail_drop(reply, body);
	if (body->budget != ALL_SEARCHED)
		body->budget -= min(length, body->budget);
}

INLINE void body_end(struct reply *reply)
{
	struct body *body = body_of(reply);

	body_spend(reply, body, 0);
	body->budget = 0;
}

INLINE bool body_is_error(struct reply *reply)
{
	return body_of(reply)->budget && body_of(reply)->traits & TRAIT_ERROR &&
	       reply->sent.longest;
}

// body_has_ended tells its end from another stream's frame, at either of which a gather stops.
INLINE bool body_has_ended(const struct connection *c, const struct gather *g)
{
	if (c->parser.protocol != PROTOCOL_HTTP2 || !g->closed)
		return g->closed;
	return c->http2.flags & FLAG_END_STREAM ||
	       (g->stream == c->http2.stream && g->type <= FRAME_HEADERS &&
		g->flags & FLAG_END_STREAM);
}

// body_may_wait says that the client has no use for what has come, with that last byte, until more
// does.
INLINE bool body_may_wait(const struct connection *c, const struct body *body,
			  const struct response_work *w, u8 last)
{
	const struct gather *g = &w->gather;

	if (w->ahead.record.end != c->stream.seen)
		return true;
	if (w->is_overdue)
		return false;
	return body->traits & (TRAIT_ERROR | TRAIT_LENGTH) || (g->left && g->left < UNFRAMED / 2) ||
	       (body->traits & TRAIT_JSON && last > ' ' && last != '}' && last != ']' &&
		last != ',');
}

// body_text gives the buffer that has the tail and the content after it.
INLINE struct text *body_text(struct response_work *w, u32 tail)
{
	return tail ? &w->plain : &w->field;
}

// body_gather fills that, and gives their length.
INLINE u32 body_gather(struct reply *reply, struct response_work *w, u32 tail, u32 window)
{
	u32 count = gather(&reply->connection, &w->framing, window - tail);

	if (tail)
		text_copy(&w->plain, tail, &w->field, 0, count);
	return tail + count;
}

GLOBAL enum step body_search(struct reply *reply, struct response_work *w)
{
	if (!reply || !w)
		return STEP_FAIL;

	struct connection *c = &reply->connection;
	struct body *body = body_of(reply);
	u32 lag = ONCE(reply->sent.longest) - 1, tail = body->tail_length;

	if (!body->budget || lag >= TEXT_MAX)
		return skip_content(c);
	if (!ahead_left(&w->tls))
		return STEP_HOLD;
	if (unlikely(body->traits & TRAIT_ENCODED) && body->traits & TRAIT_ERROR) {
		body->traits &= ~TRAIT_ENCODED;
		reply->response.is_unread = true;
	}
	if (tail && !tail_load(reply, w))
		return fail(w, REASON_PAGES_FULL);

	u32 window = min(min(body->budget, SEARCH_STRIDE + lag) + lag, TEXT_MAX);
	u32 length = body_gather(reply, w, tail, window);
	u32 found = mask_find(reply, w, body_text(w, tail), 0, length);

	if (found < min(length, body->budget)) {
		if (found < tail)
			return fail(w, REASON_UNMASKABLE_ECHO);
		body_spend(reply, body, found);
		if (found > tail)
			return pass_over(c, found - tail);

		enum step step = mask_here(reply, w);

		if (step == STEP_ON)
			body_spend(reply, body, w->found.length);
		return step;
	}

	u32 decided = length - min(length, lag);

	if (decided >= body->budget || body_has_ended(c, &w->gather)) {
		body_end(reply);
		return pass_over(c, length - tail);
	}
	if (decided > tail) {
		body_spend(reply, body, decided);
		return pass_over(c, decided - tail);
	}
	if (!w->gather.closed && length < window && !ahead_is_final(&w->tls) &&
	    (!w->ahead.exhausted ||
	     body_may_wait(c, body, w, *text_at(body_text(w, tail), length - 1))))
		return STEP_HOLD;
	decided = tail_start(reply, body_text(w, tail), decided, length);
	body_spend(reply, body, decided);
	return decided == length || !body->budget ||
		       tail_save(reply, w, body_text(w, tail), decided, length)
		   ? pass_over(c, length - tail)
		   : fail(w, REASON_PAGES_FULL);
}
