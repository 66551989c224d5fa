// What a pod receives, on its own end of the veth. Nothing here takes a connection's lock.
#include <linux/if_packet.h>

#include "private.h"

// inbound_syn notices a SYN of the pod's own. Its patched bytes would come back the same way.
INLINE void inbound_syn(u64 pod, u32 seq)
{
	struct connection_key *key =
	    bpf_map_lookup_elem(&syns, &(struct syn_key){pod, (u32)(seq + 1)});
	struct connection *c = key ? bpf_map_lookup_elem(&connections, key) : NULL;

	if (c)
		c->stream.routed_back = true;
}

// inbound_stray drops a segment of the pod's own that a changed route has sent back to it.
INLINE int inbound_stray(struct connection_key *key)
{
	if (!bpf_map_lookup_elem(&connections, key))
		return VERDICT_NEXT;
	pod_count(key->pod, REASON_ROUTED_BACK);
	return VERDICT_DROP;
}

INLINE int inbound_tcp(struct __sk_buff *skb, const struct packet *p)
{
	struct tcphdr tcp;

	if (p->is_later_fragment || !packet_load(skb, p->transport, &tcp, sizeof(tcp)))
		return VERDICT_NEXT;

	u32 seq = bpf_ntohl(tcp.seq), ack = bpf_ntohl(tcp.ack_seq),
	    offset = p->transport + 4 * tcp.doff;
	u16 from_port = bpf_ntohs(tcp.source), to_port = bpf_ntohs(tcp.dest);

	if (!dns_segment_may_enter(skb, p, from_port))
		return VERDICT_DROP;
	if (unlikely(tcp.syn) && !tcp.ack) {
		inbound_syn(pod_of_device(skb), seq);
		return VERDICT_NEXT;
	}

	bool is_pure_ack = offset >= p->end && !tcp.syn && !tcp.fin && !tcp.rst;

	if (is_pure_ack ? !ports_may_listen(to_port, from_port)
			: !ports_may_be_followed(to_port, from_port))
		return VERDICT_NEXT;

	u64 pod = pod_of_device(skb);
	struct connection_key key = {pod, p->destination, p->source, to_port, from_port};
	struct connection *c = bpf_map_lookup_elem(&connections, &key);

	if (!c) {
		key = (struct connection_key){pod, p->source, p->destination, from_port, to_port};
		return offset < p->end ? inbound_stray(&key) : VERDICT_NEXT;
	}
	if (tcp.ack && tcp.urg_ptr != OWN_ACK_MARK && before(ONCE(c->stream.acked), ack) &&
	    !before(ONCE(c->stream.released), ack))
		c->stream.acked = ack;
	if (unlikely(!c->stream.server_hello) && !server_hello_look(skb, c, &tcp, p))
		return VERDICT_DROP;
	return VERDICT_NEXT;
}

SEC("tcx/ingress")
int replies(struct __sk_buff *skb)
{
	struct packet p;

	// Multicast that the pod sends is looped back to here, with headers of its own choosing.
	if (skb->pkt_type != PACKET_HOST || !packet_parse(skb, &p))
		return VERDICT_NEXT;
	if (likely(p.protocol == IPPROTO_TCP))
		return inbound_tcp(skb, &p);
	if (p.protocol == (p.is_v6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP))
		return icmp_guard(skb, &p, pod_of_device(skb));
	if (p.protocol == IPPROTO_UDP && !dns_datagram_may_enter(skb, &p))
		return VERDICT_DROP;
	return VERDICT_NEXT;
}
