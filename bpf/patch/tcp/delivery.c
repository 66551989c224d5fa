// Giving a server's stream to the pod.
//
// Bytes are held back by cutting them off their packet, and the next packet carries them. To the
// server that is a segment which is acknowledged in two parts.
//
// Bytes that come ahead of a gap are let in, so that the pod's TCP asks for what is missing. It
// uses them once the gap is closed, except for those that the closing segment has itself. So if any
// have been patched since, that segment must reach past them.
#include "private.h"

INLINE void delivery_begin(struct reply *reply, u32 seq)
{
	stream_begin(&reply->connection, seq);
	reply->delivery = (struct delivery){seq, seq, seq, seq};
}

INLINE void delivery_note_patch(struct reply *reply, u32 end)
{
	struct delivery *d = &reply->delivery;

	d->kept_end = later(d->kept_end, end);
	if (before(d->given, d->early_end))
		d->stale_end = later(d->stale_end, earlier(end, d->early_end));
}

INLINE bool delivery_may_stop_at(const struct reply *reply, u32 seq)
{
	return seq == reply->connection.stream.seen || !before(seq, reply->delivery.early_end);
}

// While bytes are held, the pod cannot get past them to the stale ones that follow.
INLINE u32 delivery_stale_end(const struct reply *reply)
{
	return earlier(reply->delivery.stale_end, reply->connection.stream.released);
}

// delivery_range gives the bytes that a segment which leaves no gap should carry.
GLOBAL u64 delivery_range(struct reply *reply, struct tcp_work *w)
{
	if (!reply || !w)
		return 0;

	struct connection *c = &reply->connection;
	struct segment *segment = &w->segment;
	const struct delivery *d = &reply->delivery;
	u32 acked = ONCE(c->stream.acked), released = c->stream.released;
	bool is_behind = before(d->given, released);

	// The segment has only what the pod has got already, and makes way for what it has not.
	if (is_behind && !before(d->given, segment->end) &&
	    resend_covers(c, w, d->given, released)) {
		segment->seq = segment->end = d->given;
		w->packet.end = segment->offset;
	}

	u32 from = earlier(segment->seq, is_behind	   ? d->given
					 : c->debt.is_open ? acked
							   : segment->seq);
	u32 to = c->stage == STAGE_PASSING ? segment->end : earlier(segment->end, released);
	u32 goal = is_behind ? released : before(acked, to) ? delivery_stale_end(reply) : to;

	if (before(from, segment->seq) && !resend_covers(c, w, from, earlier(segment->seq, to)))
		from = segment->seq;
	if (before(to, goal) && resend_covers(c, w, to, goal))
		to = goal;
	return range(from, later(from, to) - from);
}

GLOBAL enum delivered deliver(struct __sk_buff *skb, struct reply *reply, struct tcp_work *w)
{
	if (!reply || !w)
		return DELIVERY_FAILED;

	struct connection *c = &reply->connection;
	struct segment *segment = &w->segment;
	struct delivery *d = &reply->delivery;
	u32 seq = segment->seq, end = segment->end;

	if (before(c->stream.seen, seq)) {
		// The server will not send it again, and it must end any hold.
		if (w->tcp_header.fin) {
			d->fin = end;
			d->has_fin = true;
		}
		return DELIVERED_DATA;
	}
	if (likely(d->given == seq && c->stream.released == end && !before(seq, d->kept_end))) {
		d->given = end;
		return DELIVERED_DATA;
	}

	u64 part = delivery_range(reply, w);
	u32 from = part, wanted = part >> 32, length = wanted, acked = ONCE(c->stream.acked);
	bool grows_at_end = before(segment->end, from + length);

	if (from != segment->seq || grows_at_end)
		length = min(length, reshape_limit(skb, w, grows_at_end));
	// Its own bytes need no room.
	if (from == segment->seq && grows_at_end && before(from + length, segment->end))
		length = segment->end - from;

	u32 to = from + length;

	if (length && before(acked, to) && before(to, delivery_stale_end(reply)))
		return DELIVERY_IMPOSSIBLE;
	// The clone comes this way again, and carries the rest.
	if (length < wanted)
		bpf_clone_redirect(skb, skb->ifindex, BPF_F_INGRESS);
	if (from == seq && to == end) {
		segment->resent = true;
		if (length && before(seq, d->kept_end) && !segment_overwrite(skb, c, w))
			return DELIVERY_FAILED;
	} else if (!reshape(skb, c, w, range(from, length), to == end)) {
		return DELIVERY_FAILED;
	}
	// What is released and was not to be had, the pod has got early.
	if (length < wanted)
		d->given = to;
	else if (length && !before(to, d->given) && before(d->given, c->stream.released))
		d->given = c->stream.released;
	return length && before(acked, to) ? DELIVERED_DATA : DELIVERED_NOTHING;
}

INLINE void delivery_free(struct reply *reply, u32 needed)
{
	struct connection *c = &reply->connection;
	struct delivery *d = &reply->delivery;
	u32 acked = ONCE(c->stream.acked);

	c->stream.patched = before(acked, d->kept_end);
	c->debt.is_open &= before(acked, c->debt.end);
	d->kept_end = later(d->kept_end, acked);
	d->stale_end = later(d->stale_end, acked);
	d->early_end = later(d->early_end, acked);
	needed = earlier(needed, d->given);
	if (unlikely(!resend_buffer_is_empty(c)))
		resend_free(c, c->stream.patched ? earlier(needed, acked) : needed);
}
