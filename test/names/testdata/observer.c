// Calls the functions of names/host.h as the patch object does, and shows the tests their results.
#include "common/license.h"
#include "common/reproducible.h"
#include "names/host.h"

struct inquiry {
	u64 pod;
	struct addr addr;
	struct name name;
} inquiry;

SEC("tc")
int is_learned(struct __sk_buff *skb)
{
	return address_is_learned(inquiry.pod, &inquiry.addr);
}

SEC("tc")
int has_address(struct __sk_buff *skb)
{
	return host_has_address(inquiry.pod, &inquiry.name, &inquiry.addr);
}

// By socket cookie. The name is empty for a connection that has no host.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, u64);
	__type(value, struct name);
} connected SEC(".maps");

static const struct name no_name;

SEC("sockops")
int on_connect(struct bpf_sock_ops *ops)
{
	struct bpf_sock *sk = ops->sk;

	if (ops->op != BPF_SOCK_OPS_TCP_CONNECT_CB || !sk)
		return 1;

	u64 cookie = bpf_get_socket_cookie(ops);

	bpf_map_update_elem(&connected, &cookie, socket_host(sk) ?: &no_name, BPF_ANY);
	return 1;
}
