// Resetting a connection that cannot be finished correctly, at both of its ends.
#pragma once

#include "checksum.h"

#define RESET_TTL 64
#define IP_HEADER_MAX 60

// reset_write turns the packet, already cut to bare headers, into a reset in either direction.
GLOBAL bool reset_write(struct __sk_buff *skb, struct work *w, u32 seq, bool to_pod)
{
	if (!w)
		return false;

	const struct packet *p = &w->packet;
	const struct addr *source = to_pod ? &p->destination : &p->source;
	const struct addr *destination = to_pod ? &p->source : &p->destination;
	struct tcphdr *tcp = (void *)&w->clear;
	u64 sum = bpf_htons(IPPROTO_TCP) + bpf_htons(sizeof(*tcp));

	if (p->is_v6) {
		struct ipv6hdr *ip = (void *)&w->wire;

		__builtin_memset(ip, 0, sizeof(*ip));
		ip->version = 6;
		ip->payload_len = bpf_htons(sizeof(*tcp));
		ip->nexthdr = IPPROTO_TCP;
		ip->hop_limit = RESET_TTL;
		__builtin_memcpy(&ip->saddr, source, sizeof(*source));
		__builtin_memcpy(&ip->daddr, destination, sizeof(*destination));
		sum += (u32)bpf_csum_diff(NULL, 0, (void *)&ip->saddr, 2 * sizeof(ip->saddr), 0);
		if (bpf_skb_store_bytes(skb, ETH_HLEN, ip, sizeof(*ip), 0))
			return false;
	} else {
		struct iphdr *ip = (void *)&w->wire;

		u64 size = at_most(p->transport - ETH_HLEN - 1, IP_HEADER_MAX - 1) + 1;

		// The TCP header cannot move, so any options become padding.
		__builtin_memset(ip, 0, IP_HEADER_MAX);
		*ip = (struct iphdr){
		    .version = 4,
		    .ihl = size / 4,
		    .tot_len = bpf_htons(size + sizeof(*tcp)),
		    .ttl = RESET_TTL,
		    .protocol = IPPROTO_TCP,
		};
		ip->saddr = addr_v4(source);
		ip->daddr = addr_v4(destination);
		ip->check = ~checksum_fold((u32)bpf_csum_diff(NULL, 0, (void *)ip, sizeof(*ip), 0));
		sum += (u64)ip->saddr + ip->daddr;
		if (bpf_skb_store_bytes(skb, ETH_HLEN, ip, size, 0))
			return false;
	}

	*tcp = (struct tcphdr){
	    .source = to_pod ? w->tcp.dest : w->tcp.source,
	    .dest = to_pod ? w->tcp.source : w->tcp.dest,
	    .seq = bpf_htonl(seq),
	    .doff = sizeof(*tcp) / 4,
	    .rst = 1,
	};
	tcp->check =
	    checksum_is_offloaded(skb)
		? checksum_fold(sum)
		: ~checksum_fold(sum + (u32)bpf_csum_diff(NULL, 0, (void *)tcp, sizeof(*tcp), 0));
	return !bpf_skb_store_bytes(skb, p->transport, tcp, sizeof(*tcp), 0);
}

INLINE bool swap_link_addresses(struct __sk_buff *skb)
{
	u8 addresses[2 * ETH_ALEN];

	return !bpf_skb_load_bytes(skb, 0, addresses, sizeof(addresses)) &&
	       !bpf_skb_store_bytes(skb, 0, addresses + ETH_ALEN, ETH_ALEN, 0) &&
	       !bpf_skb_store_bytes(skb, ETH_ALEN, addresses, ETH_ALEN, 0);
}

// reset sends a reset to the server and one to the pod in the place of the packet, and gives the
// verdict. An end that expects another sequence number answers with an ACK, which draws a reset
// with the right one: from here again, or from the pod's kernel.
GLOBAL int reset(struct __sk_buff *skb, struct work *w, u32 server_expects)
{
	if (!w || w->packet.is_fragment ||
	    (w->packet.is_v6 && w->packet.transport > ETH_HLEN + sizeof(struct ipv6hdr)) ||
	    bpf_skb_change_tail(skb, w->packet.transport + sizeof(struct tcphdr), 0) ||
	    !reset_write(skb, w, server_expects, false))
		return VERDICT_DROP;
	bpf_clone_redirect(skb, skb->ifindex, BPF_F_INGRESS);
	if (!reset_write(skb, w, bpf_ntohl(w->tcp.ack_seq), true) || !swap_link_addresses(skb))
		return VERDICT_DROP;
	return bpf_redirect(skb->ifindex, 0);
}
