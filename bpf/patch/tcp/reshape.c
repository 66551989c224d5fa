// Changing which bytes a packet carries on its last hop, where no link limits its size.
#include "private.h"

// What bpf_skb_adjust_room adds in one call.
#define ROOM_STEP 4095

// payload_max is what an IP header can count.
INLINE u32 payload_max(const struct segment *segment)
{
	return 0xffff - segment->offset;
}

INLINE u32 reshape_limit(struct __sk_buff *skb, const struct tcp_work *w, bool grows_at_end)
{
	// The helpers refuse a longer packet, unless it is several segments and its end stays.
	return skb->gso_size && !grows_at_end ? payload_max(&w->segment) : RESHAPED_MAX;
}

// reshape_headers writes the headers in the piece buffer, for the work area's segment.
INLINE bool reshape_headers(struct __sk_buff *skb, struct tcp_work *w, bool keeps_fin)
{
	const struct packet *p = &w->packet;
	u8 *tcp = &w->piece[at_most(p->transport, PACKET_HEADERS_MAX)];
	struct iphdr *ip = (void *)&w->piece[ETH_HLEN];

	if (p->is_v6) {
		((struct ipv6hdr *)ip)->payload_len =
		    bpf_htons(p->end - ETH_HLEN - sizeof(struct ipv6hdr));
	} else {
		u16 size = bpf_htons(p->end - ETH_HLEN);

		ip->check = ~checksum_fold((u64)(u16)~ip->check + (u16)~ip->tot_len + size);
		ip->tot_len = size;
	}
	((struct tcphdr *)tcp)->seq = bpf_htonl(w->segment.seq);
	((struct tcphdr *)tcp)->check = 0;
	if (!keeps_fin)
		tcp[TCP_FLAGS_OFFSET] &= ~TCP_FIN_BIT;
	return !bpf_skb_store_bytes(skb, 0, w->piece,
				    at_most(w->segment.offset - 1, PAGE_BYTES - 1) + 1, 0);
}

GLOBAL bool reshape(struct __sk_buff *skb, struct connection *c, struct tcp_work *w, u64 part,
		    bool keeps_fin)
{
	if (!c || !w)
		return false;

	struct segment *segment = &w->segment;
	// A BIG TCP packet loses what its header cannot count, and the server resends that.
	u32 from = part, length = min(part >> 32, payload_max(segment)), i;
	u32 room = min(segment->seq - from, length), own_end = segment->offset + length - room;

	if (w->packet.transport > PACKET_HEADERS_MAX ||
	    bpf_skb_load_bytes(skb, 0, w->piece, at_most(segment->offset - 1, PAGE_BYTES - 1) + 1))
		return false;
	// This makes the kernel forget the sum that a device has taken.
	if (checksum_state(skb) == CHECKSUM_COMPLETE && bpf_skb_change_tail(skb, skb->len + 1, 0))
		return false;
	// Otherwise the pod's kernel cuts off what lies past the length in the header.
	if ((own_end > skb->len || (room && !skb->gso_size)) &&
	    bpf_skb_change_tail(skb, own_end, 0))
		return false;
	for_range (i, 0, (room + ROOM_STEP - 1) / ROOM_STEP)
		if (bpf_skb_adjust_room(skb, min(room - i * ROOM_STEP, ROOM_STEP), BPF_ADJ_ROOM_NET,
					BPF_F_ADJ_ROOM_FIXED_GSO | BPF_F_ADJ_ROOM_NO_CSUM_RESET))
			return false;
	segment->seq = from;
	segment->end = from + length;
	w->packet.end = segment->offset + length;
	if (!reshape_headers(skb, w, keeps_fin) || !resend_overwrite(skb, c, w))
		return false;
	if (!checksum_is_due(skb))
		return true;

	u16 check = ~checksum_of_segment(skb, w);

	return !bpf_skb_store_bytes(skb, w->packet.transport + offsetof(struct tcphdr, check),
				    &check, sizeof(check), 0);
}
