// The IP, TCP and UDP headers of an Ethernet frame.
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include "addr.h"

#define IP_MORE_FRAGMENTS 0x2000
#define IP_FRAGMENT_OFFSET 0x1fff
#define IPV6_FRAGMENT_OFFSET 0xfff8
#define IPV6_EXTENSIONS_MAX 6
#define PACKET_HEADERS_MAX 128

struct packet {
	struct addr source;
	struct addr destination;
	u32 transport; // offset of the transport header
	u32 end;       // offset past the last byte of the IP packet
	u8 protocol;
	bool is_v6;
	bool has_options; // IPv4 options or IPv6 extension headers
	bool is_fragment;
	bool is_later_fragment; // which has no transport header
};

// packet_load reads a header. It is nearly always in the linear part, where that takes no call.
INLINE bool packet_load(struct __sk_buff *skb, u32 offset, void *to, const u32 size)
{
	const void *from = (void *)(long)ONCE(skb->data) + at_most(offset, PACKET_HEADERS_MAX);

	if (unlikely(offset > PACKET_HEADERS_MAX ||
		     from + size > (void *)(long)ONCE(skb->data_end)))
		return !bpf_skb_load_bytes(skb, offset, to, size);
	UNROLL
	for (u32 i = 0; i < size / sizeof(u32); i++)
		((u32 *)to)[i] = ((const u32 *)from)[i];
	return true;
}

INLINE bool packet_parse_v4(struct __sk_buff *skb, u32 offset, struct packet *p)
{
	struct iphdr ip;

	if (!packet_load(skb, offset, &ip, sizeof(ip)) || ip.ihl < 5)
		return false;

	u16 fragment = bpf_ntohs(ip.frag_off);

	addr_set_v4(&p->source, ip.saddr);
	addr_set_v4(&p->destination, ip.daddr);
	p->transport = offset + ip.ihl * 4;
	// BIG TCP leaves the length at zero.
	p->end = ip.tot_len ? offset + bpf_ntohs(ip.tot_len) : skb->len;
	p->protocol = ip.protocol;
	p->is_v6 = false;
	p->has_options = ip.ihl > 5;
	p->is_fragment = fragment & (IP_MORE_FRAGMENTS | IP_FRAGMENT_OFFSET);
	p->is_later_fragment = fragment & IP_FRAGMENT_OFFSET;
	return true;
}

INLINE bool ipv6_is_extension(u8 protocol)
{
	return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
	       protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_DSTOPTS;
}

INLINE bool packet_parse_v6(struct __sk_buff *skb, u32 offset, struct packet *p)
{
	struct {
		u8 next;
		u8 length;
		__be16 fragment;
	} extension;
	struct {
		__be16 payload_length;
		u8 next;
		u8 hop_limit;
	} __attribute__((aligned(4))) ip;

	if (!packet_load(skb, offset + offsetof(struct ipv6hdr, payload_len), &ip, sizeof(ip)) ||
	    !packet_load(skb, offset + offsetof(struct ipv6hdr, saddr), p, 2 * sizeof(p->source)))
		return false;
	p->transport = offset + sizeof(struct ipv6hdr);
	p->end = ip.payload_length ? p->transport + bpf_ntohs(ip.payload_length) : skb->len;
	p->protocol = ip.next;
	p->is_v6 = true;
	p->has_options = p->is_fragment = p->is_later_fragment = false;

	for (u32 i = 0; i < IPV6_EXTENSIONS_MAX; i++) {
		if (!ipv6_is_extension(p->protocol) || p->is_later_fragment)
			break;
		if (bpf_skb_load_bytes(skb, p->transport, &extension, sizeof(extension)))
			return false;
		if (p->protocol == IPPROTO_FRAGMENT) {
			p->is_fragment = true;
			p->is_later_fragment = bpf_ntohs(extension.fragment) & IPV6_FRAGMENT_OFFSET;
			extension.length = 0;
		}
		// The kernel's own jumbogram header, on a BIG TCP packet, never reaches a wire.
		p->has_options |= ip.payload_length || p->protocol != IPPROTO_HOPOPTS;
		p->transport += (extension.length + 1) * 8;
		p->protocol = extension.next;
	}
	return true;
}

// packet_parse_at reads the IP header at an offset, such as the one that an ICMP error quotes.
GLOBAL bool packet_parse_at(struct __sk_buff *skb, u32 offset, bool is_v6, struct packet *p)
{
	if (!p)
		return false;
	return is_v6 ? packet_parse_v6(skb, offset, p) : packet_parse_v4(skb, offset, p);
}

INLINE bool packet_is_ip(const struct __sk_buff *skb)
{
	return skb->protocol == bpf_htons(ETH_P_IP) || skb->protocol == bpf_htons(ETH_P_IPV6);
}

// packet_parse fails for what is not IP, or is shorter than its header says.
INLINE bool packet_parse(struct __sk_buff *skb, struct packet *p)
{
	bool parsed = skb->protocol == bpf_htons(ETH_P_IP)
			  ? packet_parse_v4(skb, ETH_HLEN, p)
			  : packet_is_ip(skb) && packet_parse_at(skb, ETH_HLEN, true, p);

	return parsed && p->transport <= p->end && p->end <= skb->len;
}

INLINE u16 checksum_fold(u64 sum)
{
	sum = (sum & 0xffffffff) + (sum >> 32);
	sum = (sum & 0xffff) + (sum >> 16);
	sum = (sum & 0xffff) + (sum >> 16);
	return sum + (sum >> 16);
}
