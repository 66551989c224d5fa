// The sender's bytes by sequence number, whether they are in this packet or were in an earlier one.
#include "private.h"

INLINE void stream_open_window(struct __sk_buff *skb, struct connection *c, struct tcp_work *w)
{
	struct segment *segment = &w->segment;
	u32 length = segment->end - segment->fresh;

	if (!takes(SHORTCUT_WINDOW) || !before(segment->fresh, segment->end) ||
	    !page_has_room(&c->page, length) ||
	    bpf_skb_load_bytes(skb, segment->offset + segment->fresh - segment->seq,
			       page_at(c, c->page.used), at_most(length - 1, PAGE_BYTES - 1) + 1))
		return;
	w->window = (struct window){segment->fresh, length, c->page.used};
	page_extend(c, segment->fresh, length);
	segment->fresh = segment->end;
}

INLINE bool window_has(const struct tcp_work *w, u32 seq, u32 length)
{
	return (u64)(u32)(seq - w->window.seq) + length <= w->window.length;
}

INLINE u8 *window_at(struct connection *c, const struct tcp_work *w, u32 seq)
{
	return page_at(c, w->window.offset + seq - w->window.seq);
}

GLOBAL bool stream_read(struct __sk_buff *skb, struct connection *c, struct tcp_work *w, u32 seq,
			u32 length)
{
	if (!c || !w)
		return false;
	if (window_has(w, seq, length)) {
		copy_short(&w->wire, window_at(c, w, seq), length, RUN_MAX);
		return true;
	}

	u32 end = seq + length, from = later(seq, w->segment.fresh);

	if ((before(from, end) && bpf_skb_load_bytes(skb, w->segment.offset + from - w->segment.seq,
						     run_at(&w->wire, from - seq),
						     masked(end - from - 1, RUN_MAX - 1) + 1)) ||
	    (before(seq, later(w->segment.fresh, c->stream.cursor)) &&
	     !resend_read(c, w, seq, end))) {
		w->failure = REASON_PACKET_ERROR;
		return false;
	}
	return true;
}

INLINE u8 *stream_view(struct __sk_buff *skb, struct connection *c, struct tcp_work *w, u32 seq,
		       u32 length)
{
	if (window_has(w, seq, length))
		return window_at(c, w, seq);
	return stream_read(skb, c, w, seq, length) ? w->wire.bytes : NULL;
}

GLOBAL bool stream_keep_range(struct __sk_buff *skb, struct connection *c, struct tcp_work *w,
			      u32 from, u32 end)
{
	u32 i;

	if (!c || !w)
		return false;
	for_range (i, 0, (end - from + RUN_MAX - 1) / RUN_MAX) {
		u32 seq = from + i * RUN_MAX, length = min(end - seq, RUN_MAX);

		if (!stream_read(skb, c, w, seq, length) || !resend_keep(c, w, seq, length))
			return false;
	}
	return true;
}

INLINE bool stream_keep(struct __sk_buff *skb, struct connection *c, struct tcp_work *w, u32 end)
{
	u32 from = later(c->stream.cursor, w->segment.fresh);

	return likely(!before(from, end)) || stream_keep_range(skb, c, w, from, end);
}

INLINE bool stream_keep_skipped(struct __sk_buff *skb, struct connection *c, struct tcp_work *w)
{
	return !before(w->segment.fresh, c->stream.cursor) ||
	       resend_covers(c, w, w->segment.fresh, c->stream.cursor) ||
	       stream_keep_range(skb, c, w, w->segment.fresh, c->stream.cursor);
}

INLINE bool stream_keep_all(struct __sk_buff *skb, struct connection *c, struct tcp_work *w)
{
	if (!stream_keep(skb, c, w, c->stream.seen))
		return false;
	w->segment.fresh = c->stream.seen;
	w->window.length = 0;
	return true;
}

INLINE enum step stream_pass(struct __sk_buff *skb, struct connection *c, struct tcp_work *w,
			     u32 end)
{
	if (!stream_keep(skb, c, w, end))
		return STEP_FAIL;
	c->stream.cursor = end;
	return STEP_ON;
}

INLINE bool stream_patch(struct connection *c, struct tcp_work *w, u32 seq, u32 length)
{
	c->stream.patched = w->segment.patched = true;
	return window_has(w, seq, length) || resend_keep(c, w, seq, length);
}
