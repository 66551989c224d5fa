// Internet checksums, for the packets whose checksum is not left to a device.
#include "private.h"

INLINE enum checksum_state checksum_state(struct __sk_buff *skb)
{
	return BPF_CORE_READ_BITFIELD(kernel_skb(skb), ip_summed);
}

// A packet that a device will sum carries only the sum of its pseudo-header.
INLINE bool checksum_is_offloaded(struct __sk_buff *skb)
{
	return checksum_state(skb) == CHECKSUM_PARTIAL;
}

INLINE bool checksum_is_due(struct __sk_buff *skb)
{
	enum checksum_state state = checksum_state(skb);

	return state == CHECKSUM_NONE || state == CHECKSUM_COMPLETE;
}

#define CHECKSUM_STRIDE 256

GLOBAL s64 checksum_range(struct __sk_buff *skb, struct run *scratch, u32 from, u32 to)
{
	u64 sum = unknown_zero;
	u32 i;

	if (!scratch)
		return -1;
	for_range (i, 0, (to - from + CHECKSUM_STRIDE - 1) / CHECKSUM_STRIDE) {
		u32 at = from + i * CHECKSUM_STRIDE;
		u64 length = at_most(to - at - 1, CHECKSUM_STRIDE - 1) + 1;

		if (bpf_skb_load_bytes(skb, at, scratch, length))
			return -1;
		*(u32 *)&scratch->bytes[length] = 0;
		sum += (u32)bpf_csum_diff(NULL, 0, (void *)scratch,
					  masked(length + 3, 2 * CHECKSUM_STRIDE - 4), 0);
	}
	return checksum_fold(sum);
}

INLINE bool checksum_update(struct __sk_buff *skb, u32 offset, s64 old_sum, s64 new_sum)
{
	return old_sum >= 0 && new_sum >= 0 &&
	       !bpf_l4_csum_replace(skb, offset, old_sum, new_sum, sizeof(u16));
}

GLOBAL u16 checksum_of_segment(struct __sk_buff *skb, struct tcp_work *w)
{
	if (!w)
		return 0;

	struct packet *p = &w->packet;
	s64 sum = checksum_range(skb, &w->wire, p->transport, p->end);

	// What comes before an IPv4 address here is all ones or zeros, which add nothing.
	return sum < 0 ? 0
		       : checksum_fold(
			     sum + bpf_htons(IPPROTO_TCP) + bpf_htonl(p->end - p->transport) +
			     (u32)bpf_csum_diff(NULL, 0, (void *)p, 2 * sizeof(p->source), 0));
}

INLINE bool segment_is_intact(struct __sk_buff *skb, struct tcp_work *w)
{
	return likely(!checksum_is_due(skb)) || checksum_of_segment(skb, w) == 0xffff;
}
