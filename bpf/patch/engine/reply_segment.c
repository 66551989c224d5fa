// A segment from the server, from taking the reply's lock to the verdict.
#include "private.h"

// reply_give_up ends the search, or the connection if a value would otherwise reach the pod.
INLINE void reply_give_up(struct reply *reply, struct response_work *w)
{
	struct connection *c = &reply->connection;
	bool can_go_on = w->failure != REASON_UNMASKABLE_ECHO && !c->edit.length && !c->tls.changed;

	reply_forget(reply);
	c->stage = can_go_on ? STAGE_PASSING : STAGE_RESET;
	c->stream.released = c->stream.seen;
	reply->response.is_unread = can_go_on;
	reply->delivery.kept_end = later(reply->delivery.kept_end, c->stream.seen);
}

INLINE void reply_learn(const struct connection *c, struct response_work *w)
{
	enum protocol protocol = ONCE(c->parser.protocol);

	w->key = c->key;
	w->client = (struct client){
	    .key = {c->key.pod, c->id},
	    .swaps = c->swaps,
	    .protocol = protocol == PROTOCOL_UNKNOWN			     ? PROTOCOL_UNKNOWN
			: protocol == PROTOCOL_HTTP2 || c->http2.last_stream ? PROTOCOL_HTTP2
									     : PROTOCOL_OTHER,
	    .version = c->tls.version,
	    .has_explicit_nonce = c->tls.has_explicit_nonce,
	    .is_followed = c->stage < STAGE_PASSING,
	};
}

// Where a patch is likely, the pod gets only those early bytes that one packet can reach past.
INLINE bool reply_refuses_early(struct reply *reply, u32 end)
{
	const struct connection *c = &reply->connection;

	return end - reply->delivery.given > RESHAPED_MAX &&
	       (c->edit.length || c->tls.changed || body_is_error(reply));
}

// reply_handle is called with the reply locked.
INLINE enum outcome reply_handle(struct __sk_buff *skb, struct reply *reply,
				 struct response_work *w)
{
	struct connection *c = &reply->connection;
	struct stream *s = &c->stream;
	struct segment *segment = &w->segment;
	u32 end = segment->end;

	segment->fresh = s->seen;
	segment->resent = before(segment->seq, s->seen);
	w->window.length = w->failure = 0;
	if (c->stage < STAGE_PASSING) {
		if (!segment_is_intact(skb, &w->tcp))
			return OUTCOME_DROP;
		// The pod has got bytes some other way. One more is the FIN.
		if (unlikely(before(s->seen + 1, ONCE(s->acked))))
			reply_give_up(reply, w);
		else if (unlikely(before(s->seen, segment->seq))) {
			if (reply_refuses_early(reply, end) || !early_add(skb, reply, &w->tcp))
				return OUTCOME_DROP;
		} else if (unlikely(reply_follow(skb, reply, w) == STEP_FAIL))
			reply_give_up(reply, w);
	}

	enum delivered delivered =
	    c->stage == STAGE_RESET ? DELIVERY_IMPOSSIBLE : deliver(skb, reply, &w->tcp);

	if (unlikely(delivered == DELIVERY_IMPOSSIBLE)) {
		reply_forget(reply);
		resend_free_all(c);
		c->stage = STAGE_RESET;
		connection_report(c, REASON_UNMASKABLE_ECHO, w->found.secret);
		pod_count(c->key.pod, REASON_CONNECTION_RESET);
		return OUTCOME_RESET;
	}
	delivery_free(reply, c->stage == STAGE_PASSING ? s->seen : reply_needed_from(reply));
	if (likely(delivered == DELIVERED_DATA))
		return OUTCOME_PASS;
	if (delivered == DELIVERY_FAILED)
		return OUTCOME_DROP;
	if (c->stage == STAGE_PASSING || !before(s->released, end) || !debt_is_needed(c, &w->tcp) ||
	    !debt_may_grow(c, &w->tcp))
		return OUTCOME_PASS;
	debt_grow(c);
	reply->delivery.kept_end = later(reply->delivery.kept_end, s->seen);
	return OUTCOME_ANSWER;
}

// reply_is_idle says that nothing is searched for, and that nothing of the stream is kept.
INLINE bool reply_is_idle(const struct reply *reply, const struct response_work *w)
{
	const struct connection *c = &reply->connection;

	return reply->sent.longest
		   ? c->stage == STAGE_PASSING && !c->stream.patched && !reply->response.is_unread
		   : !w->client.is_followed && c->stage == STAGE_PASSING;
}

INLINE int reply_segment(struct __sk_buff *skb, struct response_work *w)
{
	struct reply *reply = bpf_map_lookup_elem(&reply_streams, &w->client.key);

	if (!reply || unlikely(reply_is_idle(reply, w)))
		return VERDICT_NEXT;

	struct connection *c = &reply->connection;
	enum outcome outcome = OUTCOME_RESET;

	if (unlikely(before(ONCE(c->stream.seen), w->segment.seq)))
		segment_wait(c, w->segment.seq);
	if (!connection_lock(c, &w->key))
		return VERDICT_DROP;
	if (unlikely(c->stage == STAGE_SYN) && w->tcp_header.syn) {
		delivery_begin(reply, w->segment.seq);
		c->stage = STAGE_CLEARTEXT;
	}
	w->found.secret = 0;
	// The client's parser forgets its protocol where it stops reading, as at an upgrade.
	if (reply->sent.requests)
		w->client.protocol = PROTOCOL_HTTP1;
	response_note_swaps(reply, w->client.swaps);
	// Nothing will be searched for, and the candidates for its key can go.
	if (unlikely(!w->client.is_followed) && !reply->sent.longest) {
		reply_forget(reply);
		resend_free_all(c);
		c->stage = STAGE_PASSING;
		c->stream.patched = false;
	}
	if (unlikely(w->tcp_header.syn || c->stage == STAGE_SYN ||
		     (c->stage == STAGE_PASSING && !c->stream.patched)))
		outcome = OUTCOME_PASS;
	else if (likely(c->stage != STAGE_RESET))
		outcome = reply_handle(skb, reply, w);
	c->stream.has_gap = before(c->stream.seen, w->segment.seq) || reply->delivery.blocks;
	if (unlikely(reply->response.is_unread) && reply->sent.longest) {
		reply->response.is_unread = false;
		connection_report(c, REASON_RESPONSE_UNREAD, 0);
	}

	u32 place = outcome == OUTCOME_ANSWER ? c->debt.end : reply->delivery.given;

	reply_unlock(reply);
	if (unlikely(w->soiled)) {
		wipe(&w->ahead.text, w->soiled, sizeof(struct text));
		work_wipe(&w->request);
	}
	if (unlikely(outcome == OUTCOME_RESET))
		return bare_reset(skb, &w->tcp, place);
	if (unlikely(outcome == OUTCOME_ANSWER))
		return bare_acknowledge(skb, &w->tcp, place);
	return outcome == OUTCOME_PASS ? VERDICT_NEXT : VERDICT_DROP;
}
