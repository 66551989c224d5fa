// A segment of a followed connection, from taking the lock to the verdict.
#include "private.h"

// work_wipe wipes the values. Patched ciphertext and its keystream stay, as in the connection.
GLOBAL int work_wipe(struct request_work *w)
{
	if (!w)
		return 0;
	wipe_short(&w->field, w->soiled, sizeof(struct text));
	wipe_short(&w->plain, w->soiled, sizeof(struct text));
	wipe_short(&w->temporary, w->soiled, sizeof(struct text));
	wipe_short(&w->edit, w->soiled, sizeof(struct text));
	wipe_short(&w->change, w->soiled + 32, sizeof(struct run));
	w->soiled = 0;
	return 0;
}

// segment_syn begins the stream at its first SYN. It says whether that may go on.
GLOBAL bool segment_syn(struct __sk_buff *skb, struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return false;

	enum step noted = hairpin_syn_sent(c, w->segment.seq);

	if (c->stage != STAGE_SYN || noted == STEP_MORE)
		return noted != STEP_MORE;
	c->veth = skb->ifindex;
	c->parser.left = UNFRAMED;
	c->stage = STAGE_HELLO;
	stream_begin(c, w->segment.seq);
	if (noted == STEP_FAIL)
		give_up(c, REASON_CONNECTIONS_FULL, true);
	return true;
}

// segment_handle is called with the connection locked.
INLINE enum outcome segment_handle(struct __sk_buff *skb, struct connection *c,
				   struct request_work *w)
{
	struct stream *s = &c->stream;
	struct segment *segment = &w->segment;

	if (unlikely(w->tcp_header.syn) ? !segment_syn(skb, c, w) : unlikely(c->stage == STAGE_SYN))
		return OUTCOME_DROP;
	segment->fresh = s->seen;
	segment->held = unlikely(s->held_since) ? s->released : segment->seq;
	segment->patched = false;
	segment->resent = before(segment->seq, s->seen);
	w->window.length = 0;
	if (unlikely(c->debt.is_open) && !before(ONCE(s->acked), c->debt.end))
		c->debt.is_open = false;
	resend_free(c, c->stage == STAGE_PASSING ? ONCE(s->acked)
						 : earlier(ONCE(s->acked), records_needed_from(c)));
	// Once all that was kept is acknowledged, a connection that is passing is like any other.
	if (c->stage == STAGE_PASSING && resend_buffer_is_empty(c))
		s->patched = false;
	if (segment_is_bare(&w->tcp) || (c->stage == STAGE_PASSING && !s->patched))
		return OUTCOME_PASS;

	enum reason hazard = segment_hazard(skb, c, &w->tcp);
	enum outcome outcome = unlikely(hazard) ? give_up(c, hazard, !s->patched)
			       : unlikely(c->stage == STAGE_PASSING) ? OUTCOME_PASS
								     : segment_follow(skb, c, w);

	if (c->stage == STAGE_PASSING)
		s->released = later(s->released, segment->end);
	if (outcome == OUTCOME_PASS && unlikely(stream_is_paused(c)))
		return OUTCOME_DROP;
	if (outcome == OUTCOME_PASS && unlikely(before(segment->held, segment->seq)) &&
	    !c->debt.is_open && segment_may_stand_in(c, &w->tcp))
		return segment_stand_in(skb, c, &w->tcp) ? OUTCOME_PASS : OUTCOME_DROP;
	if (outcome == OUTCOME_PASS && segment->seq != segment->end &&
	    (segment->patched || segment->resent) && !segment_overwrite(skb, c, &w->tcp))
		return OUTCOME_DROP;
	if (unlikely(c->debt.is_open) && outcome == OUTCOME_PASS && !debt_pay(skb, c, &w->tcp))
		return OUTCOME_DROP;
	return outcome;
}

// stream_needs_acks is false amid a body that is not read, until its page is nearly full.
INLINE bool stream_needs_acks(const struct connection *c)
{
	return c->stage != STAGE_DATA || !c->plaintext.skip || c->debt.is_open ||
	       c->stream.first_page != c->stream.last_page || c->page.count > PAGE_PIECES - 4 ||
	       c->page.used > PAGE_BYTES - PAGE_BYTES / 8;
}

INLINE void segment_unlock(struct connection *c, struct request_work *w)
{
	if (unlikely(copies_exist(c)))
		copies_free(c);
	connection_listen(c, stream_needs_acks(c));
	connection_unlock(c);
	if (unlikely(ONCE(c->closing)))
		connection_delete(&w->key);
}

INLINE int engine_segment(struct __sk_buff *skb, struct connection *c, struct request_work *w,
			  u64 generation)
{
	enum outcome outcome = OUTCOME_RESET;

	if (!segment_is_bare(&w->tcp) && unlikely(before(ONCE(c->stream.seen), w->segment.seq)))
		segment_wait(c, w->segment.seq);
	if (!connection_lock(c, &w->key))
		return segment_is_bare(&w->tcp) ? VERDICT_NEXT : VERDICT_DROP;
	connection_drop_old_cache(c);
	if (unlikely(c->generation != generation) && c->stage < STAGE_PASSING) {
		c->generation = generation;
		if (c->stage > STAGE_HELLO)
			destination_update(c, &w->secret);
	}
	if (likely(c->stage != STAGE_RESET))
		outcome = segment_handle(skb, c, w);

	u32 place = outcome == OUTCOME_ANSWER ? c->debt.end : c->stream.released;

	segment_unlock(c, w);
	if (unlikely(w->soiled))
		work_wipe(w);
	if (unlikely(outcome == OUTCOME_RESET))
		return bare_reset(skb, &w->tcp, place);
	if (unlikely(outcome == OUTCOME_ANSWER))
		return bare_acknowledge(skb, &w->tcp, place);
	return outcome == OUTCOME_PASS ? VERDICT_NEXT : VERDICT_DROP;
}

INLINE void connection_prefetch(const struct connection *c)
{
	prefetch(c->stream);
	prefetch(c->plaintext.skip);
	prefetch(c->parser.protocol);
	prefetch(c->edit.length);
	prefetch(c->tls.record.number);
	prefetch(c->tls.cipher.iv);
	prefetch(c->page.count);
}
