// Taking a segment's bytes in order, and holding back those that are not decided on.
#include "private.h"

// How long bytes are held back for what follows them, if they cannot become a debt. Unless more
// must come, the pod may be waiting for an answer, and only the first resend is waited for.
#define HOLD_FOR_MORE (1000 * NS_PER_MS)
#define HOLD_ELSEWHERE (150 * NS_PER_MS)

// segment_release lets out all that has been seen, although the cursor may be short of it.
INLINE enum outcome segment_release(struct __sk_buff *skb, struct connection *c,
				    struct request_work *w)
{
	c->stream.held_since = 0;
	if (unlikely(c->edit.length) && c->stream.cursor != c->stream.seen)
		return give_up(c, REASON_PLACEHOLDER_ALTERED, false);
	if (unlikely(c->tls.changed) && !mac_fix(skb, c, &w->tls))
		return give_up(c, w->failure, false);
	c->stream.released = c->stream.seen;
	return OUTCOME_PASS;
}

// segment_consume takes in the bytes of the segment that have not been seen, and decides again on
// those that are held.
INLINE enum outcome segment_consume(struct __sk_buff *skb, struct connection *c,
				    struct request_work *w)
{
	struct stream *s = &c->stream;
	u32 cursor = s->cursor;
	bool grows = before(s->seen, w->segment.end) && s->first_page != s->last_page;
	s64 pages = unlikely(grows) ? pages_used(c) : 0;

	// Acknowledgements will free pages. With nothing to acknowledge, a record may be finished.
	// And an early segment's pages wait for the gap, as a debt's do for the end of the hold.
	if (pages >= POD_PAGES_MAX && ONCE(s->acked) != s->released && !s->early_length &&
	    !c->debt.is_open) {
		pod_count(c->key.pod, REASON_PAGES_FULL);
		return OUTCOME_DROP;
	}
	if (pages >= 2 * POD_PAGES_MAX)
		return give_up(c, REASON_PAGES_FULL, true);

	if (unlikely(early_is_reached(c, &w->tcp)) && !early_join(skb, c, &w->tcp))
		return give_up(c, w->failure, true);
	w->failure = REASON_PACKET_ERROR;
	w->gap_budget = unlikely(before(s->seen, w->segment.seq)) ? 1 + GAP_COPIES_MAX : 0;
	if (likely(!w->gap_budget)) {
		s->seen = later(s->seen, w->segment.end);
		if (!c->plaintext.skip)
			stream_open_window(skb, c, &w->tcp);
	}

	enum step step = likely(!c->edit.length) || edit_restore(c, &w->tls)
			     ? records_advance(skb, c, w)
			     : STEP_FAIL;

	// Another packet can carry a held one only if that is kept. Otherwise the pod's resend
	// does.
	if (unlikely(step == STEP_HOLD || (s->held_since && step != STEP_FAIL)))
		stream_keep_skipped(skb, c, &w->tcp);
	if (unlikely(step == STEP_FAIL) || !stream_keep(skb, c, &w->tcp, s->seen))
		return give_up(c, w->failure, true);
	if (unlikely(c->edit.length) && !edit_save(c, &w->tls))
		return give_up(c, REASON_PAGES_FULL, false);
	if (likely(step != STEP_HOLD) || s->cursor == s->seen || before(s->cursor, s->released))
		return segment_release(skb, c, w);
	if (!s->held_since || s->cursor != cursor)
		s->held_since = bpf_ktime_get_ns();
	c->debt.more_must_come = records_must_go_on(c, w);
	return OUTCOME_PASS;
}

// segment_hold drops a segment that reaches into bytes which are held back. The next one shows what
// they are, and carries them if it can. Otherwise the pod sends them again.
INLINE enum outcome segment_hold(struct __sk_buff *skb, struct connection *c,
				 struct request_work *w)
{
	struct stream *s = &c->stream;

	if (likely(!s->held_since))
		return OUTCOME_PASS;

	u64 limit = c->debt.more_must_come ? HOLD_FOR_MORE : HOLD_ELSEWHERE;
	bool may_owe = debt_may_grow(c, &w->tcp);

	if (!may_owe && (w->tcp_header.fin || bpf_ktime_get_ns() - s->held_since > limit))
		return segment_release(skb, c, w);
	if (!before(s->cursor, w->segment.end)) {
		s->released = later(s->released, w->segment.end);
		return OUTCOME_PASS;
	}
	pod_count(c->key.pod, REASON_SEGMENT_HELD);
	if (!may_owe || !debt_is_needed(c, &w->tcp))
		return OUTCOME_DROP;
	debt_grow(c);
	return OUTCOME_ANSWER;
}

INLINE enum outcome segment_follow(struct __sk_buff *skb, struct connection *c,
				   struct request_work *w)
{
	struct stream *s = &c->stream;
	enum outcome outcome = OUTCOME_PASS;

	if (before(s->seen, w->segment.end) &&
	    (likely(!before(s->seen, w->segment.seq)) || gap_may_narrow(c))) {
		outcome = segment_consume(skb, c, w);
		s->has_gap = false;
	}
	if (unlikely(before(s->seen, w->segment.seq)) && !outcome && c->stage != STAGE_PASSING) {
		s->has_gap = true;
		pod_count(c->key.pod, REASON_SEGMENT_EARLY);
		return OUTCOME_DROP;
	}
	outcome = outcome ?: segment_hold(skb, c, w);
	if (outcome == OUTCOME_PASS && unlikely(w->tcp_header.fin) && swap_is_unfinished(c))
		return give_up(c, REASON_UNCOUNTED, false);
	return outcome;
}
