// Taking a server's bytes in order, and holding back those that are not decided on.
#include "private.h"

// A hold is ended by the server's next segment. After this long that is a resend, and the server
// may be waiting for the client.
#define OVERDUE_AFTER (100 * NS_PER_MS)

// How long the client has to read a KeyUpdate.
#define NEXT_KEY_WAIT (2000 * NS_PER_MS)

// reply_keep keeps what may be needed of the packet's own bytes, from `from` on at the latest.
INLINE bool reply_keep(struct __sk_buff *skb, struct reply *reply, struct response_work *w,
		       u32 from)
{
	struct connection *c = &reply->connection;
	u32 seen = c->stream.seen;

	from = later(w->segment.fresh, earlier(from, reply_needed_from(reply)));
	if (before(from, seen) && !stream_keep_range(skb, c, &w->tcp, from, seen))
		return false;
	w->segment.fresh = seen;
	return true;
}

// reply_fits_packet says that one packet could still reach past the early bytes that have been
// seen.
INLINE bool reply_fits_packet(const struct reply *reply)
{
	const struct delivery *d = &reply->delivery;

	return earlier(reply->connection.stream.seen, d->early_end) - d->given <= RESHAPED_MAX;
}

// reply_read reads the segment's new bytes, and then those that have come early and follow them.
INLINE enum step reply_read(struct __sk_buff *skb, struct reply *reply, struct response_work *w)
{
	struct connection *c = &reply->connection;
	struct delivery *d = &reply->delivery;
	bool has_early = before(d->given, d->early_end);
	enum step step = STEP_FAIL;

	repeat (16 * POD_COPIES_MAX) {
		step = reply_advance(skb, reply, w);
		if (step == STEP_FAIL ||
		    !reply_keep(skb, reply, w,
				has_early && reply_fits_packet(reply) ? d->given : c->stream.seen))
			return STEP_FAIL;
		if (likely(!d->blocks))
			break;
		// The pod has the early bytes, and takes them as they are.
		if (!reply_fits_packet(reply) && !before(d->given, w->segment.seq) &&
		    !before(ONCE(c->stream.acked), d->kept_end))
			resend_free(c, reply_needed_from(reply));

		enum step taken = early_take(reply, &w->tcp);

		early_free(reply, c->stream.seen);
		if (taken == STEP_FAIL)
			return STEP_FAIL;
		if (taken != STEP_ON)
			break;
	}
	return step;
}

// reply_release_all lets in all that has been seen, although the cursor may be short of it.
INLINE enum step reply_release_all(struct __sk_buff *skb, struct reply *reply,
				   struct response_work *w)
{
	struct connection *c = &reply->connection;

	if (unlikely(c->tls.changed) && before(c->tls.record.mac, c->stream.seen)) {
		if (!mac_fix(skb, c, &w->tls))
			return STEP_FAIL;
		delivery_note_patch(reply, earlier(c->tls.record.end, c->stream.seen));
	}
	c->stream.released = c->stream.seen;
	c->stream.held_since = 0;
	return STEP_ON;
}

// reply_hold decides on the bytes that the cursor has stopped at, that long ago.
INLINE enum step reply_hold(struct __sk_buff *skb, struct reply *reply, struct response_work *w,
			    enum step step, u64 held_for)
{
	struct connection *c = &reply->connection;
	struct stream *s = &c->stream;
	bool lacks_key =
	    c->stage == STAGE_DATA && c->tls.key_state == KEY_MISSING && c->tls.in_record;
	// The client could read what is held. Otherwise it would wait for the rest of a record
	// anyway.
	bool is_whole = lacks_key || c->edit.length ? stream_has(c, c->tls.record.end)
						    : w->ahead.record.end == s->seen;
	bool awaits_client = lacks_key && is_whole;
	bool may_stop = delivery_may_stop_at(reply, s->cursor);
	bool has_ended =
	    w->tcp_header.fin || (reply->delivery.has_fin && reply->delivery.fin == s->seen);

	if (awaits_client && held_for > NEXT_KEY_WAIT)
		return fail(w, REASON_NO_KEY);
	// A match in what is let in now can only end the connection.
	if ((has_ended && !awaits_client) || (w->is_overdue && step == STEP_MORE && is_whole) ||
	    (!may_stop && (awaits_client || !reply_fits_packet(reply))))
		return c->edit.length ? fail(w, REASON_UNMASKABLE_ECHO)
				      : reply_release_all(skb, reply, w);
	if (may_stop)
		s->released = later(s->released, s->cursor);
	if (!held_for)
		s->held_since = bpf_ktime_get_ns();
	// Held bytes that are acknowledged are not resent, and the hold could then not time out.
	c->debt.more_must_come =
	    !is_whole ||
	    (!lacks_key && (w->is_overdue || before(s->seen, reply->delivery.early_end)));
	w->segment.resent |= !may_stop;
	return STEP_ON;
}

INLINE enum step reply_follow(struct __sk_buff *skb, struct reply *reply, struct response_work *w)
{
	struct connection *c = &reply->connection;
	struct stream *s = &c->stream;
	u64 held_for = unlikely(s->held_since) ? bpf_ktime_get_ns() - s->held_since : 0;
	u32 cursor = s->cursor;

	if (!before(s->seen, w->segment.end) && s->released == s->seen)
		return STEP_ON;
	if (unlikely(s->first_page != s->last_page) && pages_used(c) >= 2 * POD_PAGES_MAX)
		return fail(w, REASON_PAGES_FULL);
	w->is_overdue =
	    w->tcp_header.fin || (held_for > OVERDUE_AFTER && !before(s->seen, w->segment.end));
	w->search_budget = w->start_budget = 0;
	w->has_keystream = w->has_masked = false;
	w->failure = REASON_PACKET_ERROR;
	s->seen = later(s->seen, w->segment.end);
	if (unlikely(c->edit.length) && !edit_restore(c, &w->tls))
		return STEP_FAIL;

	enum step step = reply_read(skb, reply, w);

	if (step == STEP_FAIL || (unlikely(c->edit.length) && !edit_save(c, &w->tls)))
		return STEP_FAIL;

	return likely(s->cursor == s->seen) || !reply->sent.longest
		   ? reply_release_all(skb, reply, w)
		   : reply_hold(skb, reply, w, step, s->cursor == cursor ? held_for : 0);
}
