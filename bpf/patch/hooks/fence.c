// The guards that hold on every interface of a pod.
//
// `patch` and `replies` are on the veths that Go has found. This program is on the pod's cgroup,
// so it sees its sockets' packets whichever way they go, from the moment that an interface exists.
// It need not know which interfaces are served: a connection keeps to one, and if that
// has no `patch`, nothing is ever swapped in it.
#include "private.h"

// What a cgroup_skb program returns. A call that sends a refused datagram fails with EPERM.
#define PACKET_REFUSED 0
#define PACKET_PASSES 1

#define LOOPBACK_INDEX 1

INLINE bool fence_parse(struct __sk_buff *skb, struct packet *p)
{
	return skb->protocol == bpf_htons(ETH_P_IPV6) ? packet_parse_at(skb, 0, true, p)
						      : packet_parse_v4(skb, 0, p);
}

INLINE int fence_refuse(u64 pod, enum reason reason)
{
	pod_count(pod, reason);
	return PACKET_REFUSED;
}

// fence_connection is for a SYN, or a segment with data. Bytes that left by another way than the
// SYN would reach the server unread.
INLINE int fence_connection(struct __sk_buff *skb, struct connection *c, bool is_syn)
{
	u32 *first = &c->destination.interface;

	if (c->stage == STAGE_PASSING && !c->stream.patched)
		return PACKET_PASSES;
	if (!ONCE(*first))
		__sync_val_compare_and_swap(first, 0, skb->ifindex);
	if (ONCE(*first) != skb->ifindex) {
		connection_report(c, REASON_OTHER_INTERFACE, 0);
		return PACKET_REFUSED;
	}
	// The server has answered a SYN that `patch` never saw.
	if (unlikely(ONCE(c->stage) == STAGE_SYN) && !is_syn && !c->reason) {
		c->reason = REASON_OTHER_INTERFACE;
		connection_report(c, REASON_OTHER_INTERFACE, 0);
	}
	return PACKET_PASSES;
}

INLINE int fence_segment(struct __sk_buff *skb, const struct packet *p, u64 pod)
{
	struct tcphdr tcp;

	if (!packet_load(skb, p->transport, &tcp, sizeof(tcp)))
		return fence_refuse(pod, REASON_PACKET_ERROR);
	if (!tcp.syn && p->transport + 4 * tcp.doff >= p->end)
		return PACKET_PASSES;
	if (unlikely(tcp.syn) && tcp.ack)
		hairpin_answered(pod, bpf_ntohl(tcp.ack_seq));

	u16 from_port = bpf_ntohs(tcp.source), to_port = bpf_ntohs(tcp.dest);
	struct connection_key key = {pod, p->source, p->destination, from_port, to_port};
	struct connection *c = bpf_map_lookup_elem(&connections, &key);

	if (c) {
		u32 offset = p->transport + 4 * tcp.doff;
		int verdict = fence_connection(skb, c, tcp.syn);

		if (verdict == PACKET_PASSES && !tcp.syn)
			copy_segment(skb, c, offset, bpf_ntohl(tcp.seq), p->end - offset);
		return verdict;
	}
	// No socket may begin to speak as the server of a followed connection.
	key = (struct connection_key){pod, p->destination, p->source, to_port, from_port};
	if (tcp.syn && bpf_map_lookup_elem(&connections, &key))
		return fence_refuse(pod, REASON_FALSE_SOURCE);
	return PACKET_PASSES;
}

// fence_out looks at the socket first, which tells most packets apart without reading them.
SEC("cgroup_skb/egress")
int fence_out(struct __sk_buff *skb)
{
	const struct bpf_sock *sk = skb->sk;
	struct packet p = {};

	if (!sk || skb->ifindex == LOOPBACK_INDEX)
		return PACKET_PASSES;

	u16 port = sk->src_port;
	bool answers_syn = sk->state == BPF_TCP_LISTEN || sk->state == BPF_TCP_SYN_RECV;

	if (likely(!answers_syn && !dns_is_served_on(port) &&
		   !ports_may_be_followed(port, bpf_ntohs(sk->dst_port))))
		return PACKET_PASSES;

	u64 pod = pod_of_device(skb);

	if (!fence_parse(skb, &p))
		return fence_refuse(pod, REASON_PACKET_ERROR);
	if (unlikely(dns_is_served_on(port)) && !dns_answer_may_leave(skb, &p, pod))
		return PACKET_REFUSED;
	return p.protocol == IPPROTO_TCP ? fence_segment(skb, &p, pod) : PACKET_PASSES;
}
