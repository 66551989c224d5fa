// In the relay's namespace, every connection and datagram ends at the relay's two sockets.
#pragma once

#include <linux/in.h>
#include <linux/tcp.h>

#include "common/kernel.h"
#include "constant.h"

// By protocol number.
struct {
	__uint(type, BPF_MAP_TYPE_SOCKMAP);
	__uint(max_entries, IPPROTO_UDP + 1);
	// Not types, which the kernel refuses slowly for this kind of map.
	__uint(key_size, sizeof(u32));
	__uint(value_size, sizeof(u64));
} relay_sockets SEC(".maps");

SEC("sk_lookup")
int catch_all(struct bpf_sk_lookup *lookup)
{
	u32 protocol = lookup->protocol;
	struct bpf_sock *sk = bpf_map_lookup_elem(&relay_sockets, &protocol);

	if (!sk)
		return SK_DROP;
	bpf_sk_assign(lookup, sk, 0);
	bpf_sk_release(sk);
	return SK_PASS;
}

// The start of a packet, from its IP header on.
struct syn {
	u64 length;
	u8 bytes[SYN_SIZE_MAX];
};

const struct syn *syn_in_btf __attribute__((unused));

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} syns SEC(".maps");

#define IP_HEADER_SIZE(first_byte) ((first_byte) >> 4 == 6 ? 40 : ((first_byte) & 0xf) * 4)

// hold_syn filters the listener. It hands each new SYN to Go in place of the kernel, so that a
// connection is accepted only once the real server has accepted the relay's. It shows Go the reset
// with which a client refuses a SYN-ACK, too.
SEC("socket")
int hold_syn(struct __sk_buff *skb)
{
	struct syn syn = {};
	struct tcphdr tcp;

	if (bpf_skb_load_bytes(skb, 0, &tcp, sizeof(tcp)))
		return 0;
	if ((!tcp.syn && !tcp.rst) || tcp.ack || skb->mark == SYN_ADMITTED)
		return skb->len;
	if (bpf_skb_load_bytes_relative(skb, 0, syn.bytes, 1, BPF_HDR_START_NET))
		return 0;

	u64 last = at_most(IP_HEADER_SIZE(syn.bytes[0]) + tcp.doff * 4 - 1, SYN_SIZE_MAX - 1);

	syn.length = last + 1;
	if (!bpf_skb_load_bytes_relative(skb, 0, syn.bytes, last + 1, BPF_HDR_START_NET))
		bpf_ringbuf_output(&syns, &syn, sizeof(syn), 0);
	return tcp.rst ? skb->len : 0;
}
