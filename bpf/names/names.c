// go:build ignore

// The programs that give hosts virtual IPs: two on the pod's interface, which watch DNS, and the
// rest on its cgroup, which translate addresses in socket calls.
#include <linux/if_packet.h>

#include "common/license.h"
#include "datagram.h"
#include "tcp.h"

struct ports {
	__be16 source;
	__be16 destination;
};

// is_plainly_not_dns lets nearly every packet go after a look at bytes that are already at hand.
INLINE bool is_plainly_not_dns(const struct __sk_buff *skb)
{
	const void *end = (void *)(long)skb->data_end;
	const struct iphdr *v4 = (void *)(long)skb->data + ETH_HLEN;
	const struct ipv6hdr *v6 = (const void *)v4;
	const struct ports *ports;

	if (skb->protocol == bpf_htons(ETH_P_IP)) {
		ports = (const void *)(v4 + 1);
		if ((const void *)(ports + 1) > end || v4->ihl != sizeof(*v4) / 4)
			return false;
	} else {
		ports = (const void *)(v6 + 1);
		if ((const void *)(ports + 1) > end || ipv6_is_extension(v6->nexthdr))
			return false;
	}
	return ports->source != bpf_htons(DNS_PORT) && ports->destination != bpf_htons(DNS_PORT);
}

INLINE bool ports_read(struct __sk_buff *skb, struct packet *p, struct ports *ports)
{
	return !is_plainly_not_dns(skb) && packet_parse(skb, p) && !p->is_later_fragment &&
	       (p->protocol == IPPROTO_UDP || p->protocol == IPPROTO_TCP) &&
	       !bpf_skb_load_bytes(skb, p->transport, ports, sizeof(*ports));
}

SEC("tcx/egress")
int dns_egress(struct __sk_buff *skb)
{
	struct packet p = {};
	struct ports ports;

	if (!ports_read(skb, &p, &ports))
		return VERDICT_NEXT;
	if (ports.source == bpf_htons(DNS_PORT)) {
		if (p.protocol == IPPROTO_TCP)
			tcp_reply_sent(skb, &p);
		else if (udp_response_sent(skb, &p) == VERDICT_DROP)
			return VERDICT_DROP;
	}
	if (ports.destination != bpf_htons(DNS_PORT))
		return VERDICT_NEXT;
	if (p.protocol == IPPROTO_TCP)
		return tcp_segment_sent(skb, &p);
	return udp_query_sent(skb, &p, ports.source);
}

SEC("tcx/ingress")
int dns_ingress(struct __sk_buff *skb)
{
	struct packet p = {};
	struct ports ports;

	// The kernel loops a copy of the pod's own multicasts and broadcasts back through here.
	if (skb->pkt_type != PACKET_HOST || !ports_read(skb, &p, &ports) ||
	    ports.source != bpf_htons(DNS_PORT))
		return VERDICT_NEXT;
	if (p.protocol == IPPROTO_TCP)
		return tcp_segment_received(skb, &p);
	return udp_response_received(skb, &p, ports.destination);
}

INLINE struct addr call_address(const struct bpf_sock_addr *call, bool is_v6)
{
	struct addr addr;

	if (!is_v6) {
		addr_set_v4(&addr, call->user_ip4);
		return addr;
	}
	UNROLL
	for (u32 i = 0; i < COUNT_OF(call->user_ip6); i++)
		((u32 *)&addr)[i] = call->user_ip6[i];
	return addr;
}

INLINE void call_address_set(struct bpf_sock_addr *call, bool is_v6, const struct addr *addr)
{
	// The verifier refuses a pointer into the context that is kept from the read.
	barrier_var(call);
	if (!is_v6) {
		call->user_ip4 = addr_v4(addr);
		return;
	}
	UNROLL
	for (u32 i = 0; i < COUNT_OF(call->user_ip6); i++)
		call->user_ip6[i] = ((const u32 *)addr)[i];
}

// Each hook comes in two families, around a function that changes an address and gives the verdict.
// An IPv4-mapped address in an IPv6 call already has the form that the maps use.
#define SOCKET_PROGRAM(name, is_v6, translate)                \
	SEC("cgroup/" #name)                                  \
	int name(struct bpf_sock_addr *call)                  \
	{                                                     \
		struct addr addr = call_address(call, is_v6); \
		int verdict = translate(call, &addr);         \
                                                              \
		call_address_set(call, is_v6, &addr);         \
		return verdict;                               \
	}

SOCKET_PROGRAM(connect4, false, socket_connect)
SOCKET_PROGRAM(connect6, true, socket_connect)
SOCKET_PROGRAM(getpeername4, false, socket_peer)
SOCKET_PROGRAM(getpeername6, true, socket_peer)
SOCKET_PROGRAM(sendmsg4, false, datagram_send)
SOCKET_PROGRAM(sendmsg6, true, datagram_send)
SOCKET_PROGRAM(recvmsg4, false, datagram_source)
SOCKET_PROGRAM(recvmsg6, true, datagram_source)

// Types reach the BTF only through a variable.
const struct {
	enum dns_limit dns_limit;
	enum fact_limit fact_limit;
} *exported_types;
