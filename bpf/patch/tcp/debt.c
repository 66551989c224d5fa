// Holding bytes back for longer than the pod's TCP would wait.
//
// A pod whose window is full, or that has had a timeout, sends nothing new until it gets an
// acknowledgement, so what would end the hold never comes. The held bytes are then acknowledged in
// the server's name, and become a debt. It is paid with the segment that ends the hold, and again
// with each resend of that, which the pod goes on making until the server has all before it.
#include "private.h"

#define DEBT_MAX 65536

// A hold this long may fill the window, so the pod's first resend is not waited for.
#define DEBT_AT_ONCE 8192

// Every path and every server takes a segment of this size.
#define DEBT_SEGMENT_SIZE 512

// Longer than a clone takes to come round, and shorter than TCP's least timeout.
#define DEBT_PAY_INTERVAL_MS 100

GLOBAL bool debt_may_grow(struct connection *c, struct tcp_work *w)
{
	if (!c || !w)
		return false;

	u32 acked = ONCE(c->stream.acked);

	return c->debt.more_must_come && !w->tcp_header.fin && c->stream.seen - acked <= DEBT_MAX &&
	       resend_covers(c, w, acked, c->stream.seen);
}

INLINE bool debt_is_needed(const struct connection *c, const struct tcp_work *w)
{
	return w->segment.resent || c->debt.is_open ||
	       c->stream.seen - c->stream.released >= DEBT_AT_ONCE;
}

INLINE void debt_grow(struct connection *c)
{
	c->debt.end = c->stream.seen;
	c->debt.paid_at = 0;
	// What is kept must then outlast the end of the connection's swaps.
	c->debt.is_open = c->stream.patched = true;
}

// packet_resize gives the packet a payload of that many zeros, and no FIN.
GLOBAL bool packet_resize(struct __sk_buff *skb, struct tcp_work *w, u32 length)
{
	if (!w)
		return false;

	struct packet *p = &w->packet;
	u32 check = p->transport + offsetof(struct tcphdr, check), end = w->segment.offset + length;
	u32 size_at = ETH_HLEN + (p->is_v6 ? offsetof(struct ipv6hdr, payload_len)
					   : offsetof(struct iphdr, tot_len));
	u32 flags_at = p->transport + TCP_FLAGS_OFFSET - 1;
	u16 size = bpf_htons(end - (p->is_v6 ? p->transport : ETH_HLEN)), old_size, flags;

	if (bpf_skb_load_bytes(skb, size_at, &old_size, sizeof(old_size)) ||
	    bpf_skb_load_bytes(skb, flags_at, &flags, sizeof(flags)))
		return false;

	u16 no_fin = flags & ~bpf_htons(TCP_FIN_BIT);

	if ((!checksum_is_offloaded(skb) &&
	     !checksum_update(skb, check, checksum_range(skb, &w->wire, w->segment.offset, p->end),
			      0)) ||
	    bpf_skb_change_tail(skb, w->segment.offset, 0) || bpf_skb_change_tail(skb, end, 0) ||
	    bpf_l4_csum_replace(skb, check, bpf_htonl(p->end - p->transport),
				bpf_htonl(end - p->transport), BPF_F_PSEUDO_HDR | sizeof(u32)) ||
	    bpf_l4_csum_replace(skb, check, flags, no_fin, sizeof(flags)) ||
	    bpf_skb_store_bytes(skb, flags_at, &no_fin, sizeof(no_fin), 0) ||
	    bpf_skb_store_bytes(skb, size_at, &size, sizeof(size), 0))
		return false;
	p->end = end;
	w->segment.end = w->segment.seq + length;
	return p->is_v6 || !bpf_l3_csum_replace(skb, ETH_HLEN + offsetof(struct iphdr, check),
						old_size, size, sizeof(size));
}

GLOBAL bool debt_pay(struct __sk_buff *skb, struct connection *c, struct tcp_work *w)
{
	if (!c || !w)
		return false;

	struct debt *d = &c->debt;
	u16 now = bpf_ktime_get_ns() / NS_PER_MS | 1;
	u32 from = ONCE(c->stream.acked), i;

	// What left before the hold is sent again only once the pod has had a timeout.
	if (!d->paid_at && before(w->segment.held, d->end))
		from = later(from, w->segment.held);

	u32 length = min(d->end - from, DEBT_SEGMENT_SIZE);
	bool is_due = !d->paid_at || ((w->segment.resent || w->tcp_header.fin) &&
				      (u16)(now - d->paid_at) >= DEBT_PAY_INTERVAL_MS);

	// A jumbogram has its length elsewhere.
	if (!is_due || !before(from, d->end) || before(c->stream.released, d->end) ||
	    !before(d->end, w->segment.end + w->tcp_header.fin) ||
	    (w->packet.is_v6 && w->packet.transport > ETH_HLEN + sizeof(struct ipv6hdr)))
		return true;
	d->paid_at = now;
	bpf_clone_redirect(skb, skb->ifindex, BPF_F_INGRESS);
	if (!packet_resize(skb, w, length))
		return false;
	for_range (i, 1, min(d->end - from + DEBT_SEGMENT_SIZE - 1, DEBT_MAX) / DEBT_SEGMENT_SIZE) {
		if (!segment_move(skb, c, w, earlier(from + i * length, d->end - length)))
			return false;
		bpf_clone_redirect(skb, skb->ifindex, BPF_F_INGRESS);
	}
	return segment_move(skb, c, w, from);
}
