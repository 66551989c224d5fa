// The client's bytes by sequence number, whether they are in this packet or were in an earlier one.
#pragma once

#include "kept.h"

INLINE bool stream_has(const struct connection *c, u32 end)
{
	return !before(c->stream.seen, end);
}

// stream_read puts up to RUN_MAX seen bytes into the wire run, patched as far as they have been.
INLINE bool stream_read(struct __sk_buff *skb, struct connection *c, struct work *w, u32 seq,
			u32 length)
{
	u32 end = seq + length, from = later(seq, w->segment.fresh);

	if ((before(from, end) && bpf_skb_load_bytes(skb, w->segment.offset + from - w->segment.seq,
						     run_at(&w->wire, from - seq),
						     masked(end - from - 1, RUN_MAX - 1) + 1)) ||
	    (before(seq, later(w->segment.fresh, c->stream.cursor)) &&
	     !kept_read(c, w, seq, end))) {
		w->failure = REASON_PACKET_ERROR;
		return false;
	}
	return true;
}

// stream_keep keeps the bytes from the cursor up to `end`, as they are.
GLOBAL bool stream_keep(struct __sk_buff *skb, struct connection *c, struct work *w, u32 end)
{
	if (!c || !w)
		return false;

	u32 from = later(c->stream.cursor, w->segment.fresh), i;

	if (!before(from, end))
		return true;
	for_range (i, 0, (end - from + RUN_MAX - 1) / RUN_MAX) {
		u32 seq = from + i * RUN_MAX, length = min(end - seq, RUN_MAX);

		if (!stream_read(skb, c, w, seq, length) || !kept_add(c, w, seq, length))
			return false;
	}
	return true;
}

// stream_pass moves the cursor over bytes that a decision rests on.
INLINE enum step stream_pass(struct __sk_buff *skb, struct connection *c, struct work *w, u32 end)
{
	if (!stream_keep(skb, c, w, end))
		return STEP_FAIL;
	c->stream.cursor = end;
	return STEP_ON;
}

// stream_patch replaces bytes by the start of the wire run.
INLINE bool stream_patch(struct connection *c, struct work *w, u32 seq, u32 length)
{
	c->stream.patched = w->segment.patched = true;
	return kept_add(c, w, seq, length);
}
