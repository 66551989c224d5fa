// A sandbox has a loopback of its own, and reaches the machine's as well: a port on which nothing
// in the sandbox listens is the machine's. Loopback addresses cannot cross a veth, so these hooks
// exchange them for aliases, and back again where the command would see one.
#pragma once

#include <linux/in.h>

#include "common/kernel.h"
#include "constant.h"

#define LOOPBACK_NETWORK 127

INLINE u8 first_byte(__be32 v4)
{
	return bpf_ntohl(v4) >> 24;
}

INLINE __be32 with_first_byte(__be32 v4, u32 first)
{
	return bpf_htonl((bpf_ntohl(v4) & 0xffffff) | first << 24);
}

INLINE bool is_served_inside(struct bpf_sock_addr *ctx, struct bpf_sock_tuple *tuple, u32 size)
{
	struct bpf_sock *sk;

	if (ctx->protocol == IPPROTO_UDP)
		sk = bpf_sk_lookup_udp(ctx, tuple, size, BPF_F_CURRENT_NETNS, 0);
	else
		sk = bpf_sk_lookup_tcp(ctx, tuple, size, BPF_F_CURRENT_NETNS, 0);
	if (!sk)
		return false;
	bpf_sk_release(sk);
	return true;
}

// A reply finds a connected UDP socket only by both ends.
INLINE __be16 source_port(struct bpf_sock_addr *ctx)
{
	return ctx->protocol == IPPROTO_UDP ? bpf_htons(ctx->sk->src_port) : 0;
}

INLINE __be32 outward_v4(struct bpf_sock_addr *ctx, __be32 to)
{
	struct bpf_sock_tuple tuple = {};

	// A socket that is bound to the loopback can send nowhere else.
	if (first_byte(to) != LOOPBACK_NETWORK || first_byte(ctx->sk->src_ip4) == LOOPBACK_NETWORK)
		return to;
	tuple.ipv4.saddr = bpf_htonl(INADDR_LOOPBACK);
	tuple.ipv4.sport = source_port(ctx);
	tuple.ipv4.daddr = to;
	tuple.ipv4.dport = ctx->user_port;
	if (is_served_inside(ctx, &tuple, sizeof(tuple.ipv4)))
		return to;
	return with_first_byte(to, LOOPBACK_ALIAS_V4);
}

INLINE __be32 inward_v4(__be32 from)
{
	if (first_byte(from) != LOOPBACK_ALIAS_V4)
		return from;
	return with_first_byte(from, LOOPBACK_NETWORK);
}

#define IS_MAPPED(v6) (!(v6)[0] && !(v6)[1] && (v6)[2] == bpf_htonl(0xffff))
#define IS_FIRST_HOST(v6, network) \
	((v6)[0] == bpf_htonl(network) && !(v6)[1] && !(v6)[2] && (v6)[3] == bpf_htonl(1))

INLINE void outward_v6(struct bpf_sock_addr *ctx)
{
	struct bpf_sock_tuple tuple = {};

	if (IS_MAPPED(ctx->user_ip6)) {
		ctx->user_ip6[3] = outward_v4(ctx, ctx->user_ip6[3]);
		return;
	}
	if (!IS_FIRST_HOST(ctx->user_ip6, 0) || IS_FIRST_HOST(ctx->sk->src_ip6, 0))
		return;
	tuple.ipv6.saddr[3] = tuple.ipv6.daddr[3] = bpf_htonl(1);
	tuple.ipv6.sport = source_port(ctx);
	tuple.ipv6.dport = ctx->user_port;
	if (!is_served_inside(ctx, &tuple, sizeof(tuple.ipv6)))
		ctx->user_ip6[0] = bpf_htonl(LOOPBACK_ALIAS_V6);
}

INLINE void inward_v6(struct bpf_sock_addr *ctx)
{
	if (IS_MAPPED(ctx->user_ip6))
		ctx->user_ip6[3] = inward_v4(ctx->user_ip6[3]);
	else if (IS_FIRST_HOST(ctx->user_ip6, LOOPBACK_ALIAS_V6))
		ctx->user_ip6[0] = 0;
}

#define HOOK(name, action)                             \
	SEC("cgroup/" #name)                           \
	int loopback_##name(struct bpf_sock_addr *ctx) \
	{                                              \
		action;                                \
		return 1;                              \
	}

HOOK(connect4, ctx->user_ip4 = outward_v4(ctx, ctx->user_ip4))
HOOK(sendmsg4, ctx->user_ip4 = outward_v4(ctx, ctx->user_ip4))
HOOK(recvmsg4, ctx->user_ip4 = inward_v4(ctx->user_ip4))
HOOK(getpeername4, ctx->user_ip4 = inward_v4(ctx->user_ip4))
HOOK(connect6, outward_v6(ctx))
HOOK(sendmsg6, outward_v6(ctx))
HOOK(recvmsg6, inward_v6(ctx))
HOOK(getpeername6, inward_v6(ctx))
