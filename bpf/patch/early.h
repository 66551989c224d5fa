// Letting a segment out ahead of a gap, amid a body that is not read.
//
// TCP learns of a loss from the segments that arrive after it. If all of those are dropped, only
// its timeout is left. So one at a time is let out, kept whole, and read when the gap has closed.
#pragma once

#include "bulk.h"

#define EARLY_SIZE_MAX 65536
#define EARLY_DISTANCE_MAX (KEPT_LAG_MAX / 2)

// Each record that is read from kept pages searches them all. Hundreds would exceed
// KEPT_VISITS_MAX, so the last record must have been large.
#define EARLY_RECORD_MIN 2048

// early_may_pass says that nothing will be patched in any record that the segment is part of. A
// stream has fewer bytes of content than on the wire, however it is framed.
GLOBAL bool early_may_pass(struct connection *c, struct work *w)
{
	if (!c || !w)
		return false;

	u32 distance = w->segment.end - c->stream.cursor;

	return !c->stream.early_length && !w->tcp.fin && body_is_passing(c) &&
	       c->tls.record.end - c->tls.record.start >= EARLY_RECORD_MIN &&
	       w->segment.end - w->segment.seq <= EARLY_SIZE_MAX &&
	       distance <= EARLY_DISTANCE_MAX &&
	       distance + RECORD_CIPHERTEXT_MAX <= c->plaintext.skip &&
	       pages_used(c) < POD_PAGES_MAX;
}

// early_keep may fail with a part kept, after which the stream must not be read any further.
GLOBAL bool early_keep(struct __sk_buff *skb, struct connection *c, struct work *w)
{
	if (!c || !w || !stream_keep_range(skb, c, w, w->segment.seq, w->segment.end))
		return false;
	c->stream.early = w->segment.seq;
	c->stream.early_length = w->segment.end - w->segment.seq;
	return true;
}

INLINE bool early_is_reached(const struct connection *c, const struct work *w)
{
	return c->stream.early_length && !before(w->segment.end, c->stream.early);
}

// early_join is for the segment that closes the gap. Where it goes on over the early one, the bytes
// that have left hold.
GLOBAL bool early_join(struct __sk_buff *skb, struct connection *c, struct work *w)
{
	if (!c || !w || !stream_keep_range(skb, c, w, c->stream.seen, c->stream.early))
		return false;
	w->segment.resent |= w->segment.end != c->stream.early;
	w->segment.fresh = c->stream.seen = c->stream.early + c->stream.early_length;
	c->stream.early_length = 0;
	return true;
}
