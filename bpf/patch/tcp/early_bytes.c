// Copies of a server's bytes that have come ahead of a gap. The pod has them too, so they will not
// be sent again.
//
// The stream is divided into blocks, each stored as a segment copy under its number.
#include "private.h"

#define BLOCK_RANGES 8
#define BLOCK_BYTES 3968

// More than any window that Linux offers by default.
#define EARLY_REACH (64 << 20)

struct early_block {
	struct {
		u16 from, to;
	} ranges[BLOCK_RANGES];
	u8 bytes[BLOCK_BYTES];
};

_Static_assert(sizeof(struct early_block) <= sizeof(struct segment_copy), "stored as a copy");

// Blocks are counted from where the stream stood when there was none, so their numbers do not wrap.
INLINE u32 early_place(const struct reply *reply, u32 seq)
{
	return seq - reply->delivery.blocks_from;
}

#define block_key(reply, number) \
	(&(struct page_key){(reply)->connection.key.pod, (reply)->connection.id, number})

GLOBAL bool block_create(struct reply *reply, u32 number)
{
	struct pod_state *state =
	    reply ? bpf_map_lookup_elem(&pod_states, &reply->connection.key.pod) : NULL;

	if (!state || state->copies >= POD_COPIES_MAX ||
	    !insert(&segment_copies, block_key(reply, number), &empty_copy))
		return false;
	__sync_fetch_and_add(&state->copies, 1);
	reply->delivery.blocks++;
	return true;
}

// block_add copies the packet's bytes from `seq` on, as far as their block goes. It gives how many.
GLOBAL u32 block_add(struct __sk_buff *skb, struct reply *reply, struct tcp_work *w, u32 seq)
{
	if (!reply || !w)
		return 0;

	u32 number = early_place(reply, seq) / BLOCK_BYTES, i;
	u32 from = early_place(reply, seq) % BLOCK_BYTES;
	u32 length = min(min(w->segment.end - seq, BLOCK_BYTES - from), PAGE_BYTES);
	struct early_block *block = bpf_map_lookup_elem(&segment_copies, block_key(reply, number));

	if (!block && block_create(reply, number))
		block = bpf_map_lookup_elem(&segment_copies, block_key(reply, number));
	if (!block || bpf_skb_load_bytes(skb, w->segment.offset + seq - w->segment.seq, w->piece,
					 at_most(length - 1, PAGE_BYTES - 1) + 1))
		return 0;
	// The verifier cannot tell that an offset and a length stay in the block together.
	for_range (i, 0, length / sizeof(u64))
		store64(&block->bytes[at_most(from + 8 * i, BLOCK_BYTES - 8)],
			load64(&w->piece[at_most(8 * i, PAGE_BYTES - 8)]));
	for_range (i, length / 8 * 8, length)
		block->bytes[at_most(from + i, BLOCK_BYTES - 1)] =
		    w->piece[at_most(i, PAGE_BYTES - 1)];
	for_range (i, 0, BLOCK_RANGES) {
		typeof(&block->ranges[0]) r = &block->ranges[masked(i, BLOCK_RANGES - 1)];

		if (r->to && (r->to < from || r->from > from + length))
			continue;
		r->from = r->to ? min(r->from, from) : from;
		r->to = r->to > from + length ? r->to : from + length;
		return length;
	}
	return 0;
}

GLOBAL bool early_add(struct __sk_buff *skb, struct reply *reply, struct tcp_work *w)
{
	if (!reply || !w)
		return false;

	struct delivery *d = &reply->delivery;
	u32 seq = w->segment.seq, seen = reply->connection.stream.seen;

	if (!d->blocks) {
		d->blocks_from = seen;
		d->first_block = 0;
	}
	if (w->segment.end - seen > EARLY_REACH || (s32)early_place(reply, w->segment.end) < 0)
		return false;
	// Even a part that is copied in vain counts, since the stream will see it.
	d->early_end = later(d->early_end, w->segment.end);
	repeat (POD_COPIES_MAX) {
		if (seq == w->segment.end)
			return true;

		u32 length = block_add(skb, reply, w, seq);

		if (!length)
			break;
		seq += length;
	}
	return false;
}

GLOBAL enum step early_take(struct reply *reply, struct tcp_work *w)
{
	if (!reply || !w)
		return STEP_FAIL;

	struct connection *c = &reply->connection;
	u32 seq = c->stream.seen, from = early_place(reply, seq) % BLOCK_BYTES;
	u32 to = from, i;
	struct early_block *block = bpf_map_lookup_elem(
	    &segment_copies, block_key(reply, early_place(reply, seq) / BLOCK_BYTES));

	if (!block)
		return STEP_MORE;
	for_range (i, 0, BLOCK_RANGES) {
		typeof(&block->ranges[0]) r = &block->ranges[masked(i, BLOCK_RANGES - 1)];

		if (r->from <= from && r->to > to)
			to = r->to;
	}
	for_range (i, 0, (to - from + RUN_MAX - 1) / RUN_MAX) {
		u32 done = i * RUN_MAX, size = min(to - from - done, RUN_MAX);

		// The source of a copy is not checked, so the verifier needs no bound on it.
		copy(&w->wire, block->bytes + (u16)(from + done), size, RUN_MAX);
		if (!resend_keep(c, w, seq + done, size))
			return STEP_FAIL;
	}
	w->segment.fresh = c->stream.seen = seq + to - from;
	return to == from ? STEP_MORE : STEP_ON;
}

GLOBAL int early_free(struct reply *reply, u32 seq)
{
	struct pod_state *state =
	    reply ? bpf_map_lookup_elem(&pod_states, &reply->connection.key.pod) : NULL;

	if (!state)
		return 0;

	struct delivery *d = &reply->delivery;
	u32 end = early_place(reply, seq) / BLOCK_BYTES + !before(seq, d->early_end);

	repeat (2 * EARLY_REACH / BLOCK_BYTES) {
		if (!d->blocks || d->first_block >= end)
			break;
		if (!bpf_map_delete_elem(&segment_copies, block_key(reply, d->first_block++))) {
			__sync_fetch_and_add(&state->copies, -1);
			d->blocks--;
		}
	}
	return 0;
}
