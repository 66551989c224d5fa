// Copies of the segments that are on their way from the pod's socket to `patch`.
//
// A segment may be lost on that way, or overtaken by one that another CPU brings. The later ones
// could then not be read, and TCP learns of a loss only from those that arrive. But `fence_out`
// sees each segment first, and in order. It makes the copies, and tcp/gap.c reads them.
//
// A connection's copies are a queue with no lock: its socket adds to the end, one segment at a
// time, and whoever has the connection's lock takes from the start.
#include "private.h"

// With a round trip this long, the network costs a transfer far more than the copies do.
#define LONG_PATH_US 1000

// copy_add copies up to COPY_BYTES from an offset of the packet, if the pod has room.
GLOBAL bool copy_add(struct __sk_buff *skb, struct connection *c, u32 offset, u32 seq, u32 length)
{
	if (!c)
		return false;

	struct page_key key = {c->key.pod, c->id, c->copies_end};
	struct pod_state *state = bpf_map_lookup_elem(&pod_states, &key.pod);

	if (key.connection != bpf_get_socket_cookie(skb) || !state ||
	    state->copies >= POD_COPIES_MAX || !insert(&segment_copies, &key, &empty_copy))
		return false;

	struct segment_copy *copy = bpf_map_lookup_elem(&segment_copies, &key);
	u64 size = at_most(length - 1, COPY_BYTES - 1) + 1;

	if (copy && !bpf_skb_load_bytes(skb, offset, copy->bytes, size)) {
		copy->seq = seq;
		copy->length = size;
		// The entry may have made way for a twin socket's meanwhile, and be another's by
		// now.
		if (ONCE(c->id) == key.connection &&
		    __sync_val_compare_and_swap(&c->copies_end, key.number, key.number + 1) ==
			key.number) {
			__sync_fetch_and_add(&state->copies, 1);
			return true;
		}
	}
	bpf_map_delete_elem(&segment_copies, &key);
	return false;
}

GLOBAL int copy_segment(struct __sk_buff *skb, struct connection *c, u32 offset, u32 seq,
			u32 length)
{
	struct bpf_sock *sk = skb->sk;
	const struct bpf_tcp_sock *tcp = sk ? bpf_tcp_sock(sk) : NULL;
	u32 i;

	if (!c || !tcp || c->stage <= STAGE_SYN || c->stage >= STAGE_PASSING)
		return 0;

	u32 seen = ONCE(c->stream.seen);
	bool is_resent = before(seq, tcp->snd_nxt);

	if (!c->stream.copies_all &&
	    (is_resent ? !before(seq, seen) : tcp->rtt_min >= LONG_PATH_US))
		c->stream.copies_all = true;
	if (is_resent || (!c->stream.copies_all && seq == seen))
		return 0;
	for_range (i, 0, (length + COPY_BYTES - 1) / COPY_BYTES) {
		u32 done = i * COPY_BYTES;

		if (!copy_add(skb, c, offset + done, seq + done, length - done))
			break;
	}
	return 0;
}

INLINE struct page_key first_copy_key(const struct connection *c)
{
	return (struct page_key){c->key.pod, c->id, c->first_copy};
}

GLOBAL int copies_free(struct connection *c)
{
	struct pod_state *state = c ? bpf_map_lookup_elem(&pod_states, &c->key.pod) : NULL;

	if (!state)
		return 0;
	repeat (2 * POD_COPIES_MAX) {
		if (!copies_exist(c))
			break;

		struct page_key key = first_copy_key(c);
		struct segment_copy *copy = bpf_map_lookup_elem(&segment_copies, &key);

		if (copy && c->stage < STAGE_PASSING && !c->closing &&
		    (!copy->length || before(c->stream.seen, copy->seq + copy->length)))
			break;
		if (!bpf_map_delete_elem(&segment_copies, &key))
			__sync_fetch_and_add(&state->copies, -1);
		c->first_copy++;
	}
	return 0;
}
