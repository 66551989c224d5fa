// A segment's header, and what can make it unsafe to patch.
#include <linux/if_packet.h>

#include "tcp.h"

#define TCP_OPTION_END 0
#define TCP_OPTION_NOP 1
#define TCP_OPTION_MPTCP 30
#define TCP_OPTIONS_MAX 40

// Every flag of skb_shared_info that asks for a transmit timestamp: HW, SW, COMPLETION or
// HW_USE_CYCLES, and SCHED.
#define SKBTX_TIMESTAMPS 0x4b

INLINE bool segment_parse(struct __sk_buff *skb, struct tcp_work *w)
{
	const struct packet *p = &w->packet;
	struct tcphdr *tcp = &w->tcp_header;

	if (!packet_load(skb, p->transport, tcp, sizeof(*tcp)))
		return false;
	w->key = (struct connection_key){w->key.pod, p->source, p->destination,
					 bpf_ntohs(tcp->source), bpf_ntohs(tcp->dest)};
	w->segment.offset = p->transport + 4 * tcp->doff;
	w->segment.seq = bpf_ntohl(tcp->seq) + tcp->syn;
	w->segment.end = w->segment.seq + p->end - w->segment.offset;
	return 4 * tcp->doff >= sizeof(*tcp) && w->segment.offset <= p->end;
}

INLINE const struct skb_shared_info *shared_info(struct __sk_buff *skb, struct tcp_work *w)
{
	struct sk_buff *kernel = kernel_skb(skb);

	// The verifier allows no arithmetic on the pointer, until it has been through a map.
	ONCE(w->packet_head) = (u64)kernel->head;
	return bpf_rdonly_cast((void *)ONCE(w->packet_head) + kernel->end,
			       bpf_core_type_id_kernel(struct skb_shared_info));
}

GLOBAL bool syn_offers_mptcp(struct __sk_buff *skb, struct tcp_work *w)
{
	if (!w)
		return true;
	u32 at = w->packet.transport + sizeof(struct tcphdr);
	u8 option[2];

	repeat (TCP_OPTIONS_MAX) {
		if (at >= w->segment.offset ||
		    bpf_skb_load_bytes(skb, at, option, sizeof(option)) ||
		    option[0] == TCP_OPTION_END)
			break;
		if (option[0] == TCP_OPTION_MPTCP)
			return true;
		at += option[0] == TCP_OPTION_NOP ? 1 : option[1];
	}
	return false;
}

INLINE enum reason segment_hazard(struct __sk_buff *skb, struct connection *c, struct tcp_work *w)
{
	// A SYN with an ACK is a simultaneous open, which would hide a hairpin.
	if (w->tcp_header.urg || w->packet.has_options || w->packet.is_fragment ||
	    (unlikely(w->tcp_header.syn) && syn_offers_mptcp(skb, w)) ||
	    (w->tcp_header.syn && (w->tcp_header.ack || w->segment.seq != c->stream.first)))
		return REASON_TCP_UNSUPPORTED;
	if (c->stream.routed_back || skb->pkt_type == PACKET_BROADCAST ||
	    skb->pkt_type == PACKET_MULTICAST)
		return REASON_ROUTED_BACK;

	// Spliced pages stay writable by the pod, so they are copied before they are read.
	const struct skb_shared_info *info = shared_info(skb, w);

	if (unlikely(info->flags)) {
		if (bpf_skb_pull_data(skb, skb->len))
			return REASON_PACKET_ERROR;
		info = shared_info(skb, w);
	}
	// A timestamp comes back to the socket with a copy of the packet as it left the node.
	return info->tx_flags & SKBTX_TIMESTAMPS ? REASON_TX_TIMESTAMP : 0;
}
