// What a pod receives, on its own end of the veth.
#include <linux/if_packet.h>

#include "private.h"

// What inbound_segment gives for one that is its reply's to decide on.
#define VERDICT_OF_REPLY (-2)

// inbound_stray drops a segment of the pod's own that a changed route has sent back to it.
INLINE int inbound_stray(struct connection_key *key)
{
	if (!bpf_map_lookup_elem(&connections, key))
		return VERDICT_NEXT;
	pod_count(key->pod, REASON_ROUTED_BACK);
	return VERDICT_DROP;
}

// inbound_segment has a frame of its own, since a reply needs nearly all of the stack.
GLOBAL int inbound_segment(struct __sk_buff *skb, struct response_work *w)
{
	if (!w)
		return VERDICT_NEXT;

	const struct tcphdr *tcp = &w->tcp_header;
	struct connection_key *back = &w->key;
	bool has_data = w->segment.seq != w->segment.end;

	back->pod = pod_of_device(skb);

	struct connection_key key = {back->pod, back->remote, back->local, back->remote_port,
				     back->local_port};
	struct connection *c = bpf_map_lookup_elem(&connections, &key);
	u32 ack = bpf_ntohl(tcp->ack_seq);

	if (!c)
		return has_data ? inbound_stray(back) : VERDICT_NEXT;
	if (tcp->ack && tcp->urg_ptr != OWN_ACK_MARK && before(ONCE(c->stream.acked), ack) &&
	    !before(ONCE(c->stream.released), ack))
		c->stream.acked = ack;
	if (unlikely(!c->stream.server_hello) && !server_hello_look(skb, c, tcp, &w->packet))
		return VERDICT_DROP;
	if (segment_is_bare(&w->tcp) || tcp->rst || w->packet.is_fragment ||
	    download_pass(skb, c, w))
		return VERDICT_NEXT;
	reply_learn(c, w);
	return VERDICT_OF_REPLY;
}

INLINE int inbound_tcp(struct __sk_buff *skb, struct response_work *w)
{
	const struct tcphdr *tcp = &w->tcp_header;

	if (w->packet.is_later_fragment)
		return VERDICT_NEXT;
	// A header that is not whole is of no use to the pod's TCP either.
	if (!segment_parse(skb, &w->tcp))
		return VERDICT_DROP;

	u16 from_port = w->key.local_port, to_port = w->key.remote_port;

	if (!dns_segment_may_enter(skb, &w->packet, from_port))
		return VERDICT_DROP;
	if (unlikely(tcp->syn) && !tcp->ack) {
		hairpin_syn_received(pod_of_device(skb), bpf_ntohl(tcp->seq));
		return VERDICT_NEXT;
	}
	if (segment_is_bare(&w->tcp) && !tcp->rst ? !ports_may_listen(to_port, from_port)
						  : !ports_may_be_followed(to_port, from_port))
		return VERDICT_NEXT;

	int verdict = inbound_segment(skb, w);

	return verdict == VERDICT_OF_REPLY ? reply_segment(skb, w) : verdict;
}

SEC("tcx/ingress")
int replies(struct __sk_buff *skb)
{
	struct response_work *w = work_area();

	// Multicast that the pod sends is looped back to here, with headers of its own choosing.
	if (!w || skb->pkt_type != PACKET_HOST || !packet_parse(skb, &w->packet))
		return VERDICT_NEXT;

	const struct packet *p = &w->packet;

	if (likely(p->protocol == IPPROTO_TCP))
		return inbound_tcp(skb, w);
	if (p->protocol == (p->is_v6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP))
		return icmp_guard(skb, p, pod_of_device(skb));
	if (p->protocol == IPPROTO_UDP && !dns_datagram_may_enter(skb, p))
		return VERDICT_DROP;
	return VERDICT_NEXT;
}
