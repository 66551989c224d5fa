// A connection's entry is made and deleted with its socket. Packets cannot tell when: a reset may
// be ignored, and a socket may end without one.
#include "names/host.h"
#include "patch/engine/engine.h"

#define AF_INET6 10

static const struct connection empty_connection;

// The context must be read field by field, at offsets that the verifier can see.
#define read_ip6(addr, words) \
	UNROLL for (u32 i = 0; i < 4; i++)((u32 *)(addr))[i] = ONCE((words)[i])

INLINE void socket_key(struct bpf_sock_ops *ops, struct connection_key *key)
{
	*key = (struct connection_key){
	    .pod = bpf_get_netns_cookie(ops),
	    .local_port = ops->local_port,
	    .remote_port = bpf_ntohl(ops->remote_port),
	};
	if (ops->family == AF_INET6) {
		read_ip6(&key->local, ops->local_ip6);
		read_ip6(&key->remote, ops->remote_ip6);
	}
	if (ops->family != AF_INET6 || addr_is_v4(&key->remote)) {
		addr_set_v4(&key->local, ONCE(ops->local_ip4));
		addr_set_v4(&key->remote, ONCE(ops->remote_ip4));
	}
}

// connection_make_way is for a connect with the addresses and ports of an entry. Sockets that are
// bound to different devices can share those, so the entry's own may be alive. If the server has
// had a value from it, it must not pass unread, and both sockets are reset.
INLINE bool connection_make_way(struct connection_key *key)
{
	struct connection *c = connection_find(key);

	if (!c)
		return true;
	if (!connection_lock(c, key))
		return false;
	if (!c->stream.patched && c->stage != STAGE_RESET)
		c->closing = 1;
	c->stage = STAGE_RESET;
	connection_unlock(c);
	return connection_delete(key);
}

INLINE void connection_close(struct bpf_sock_ops *ops, struct connection_key *key)
{
	struct connection *c = bpf_map_lookup_elem(&connections, key);

	if (!c || c->id != bpf_get_socket_cookie(ops))
		return;
	__sync_lock_test_and_set(&c->closing, 1);
	connection_delete(key);
}

INLINE void connection_create(struct bpf_sock_ops *ops, struct connection_key *key)
{
	struct pod_state *state = bpf_map_lookup_elem(&pod_states, &key->pod);
	struct bpf_sock *sk = ops->sk;

	if (!state || !sk || !connection_make_way(key))
		return;
	closed_remove(key);

	const struct name *host = socket_host(sk);

	if (!host && !address_places(key->pod, &key->remote) &&
	    !proxy_is_listed(&key->remote, key->remote_port) &&
	    !address_is_learned(key->pod, &key->remote))
		return;

	struct connection *c = NULL;

	ports_count(key, ONE_CONNECTION + ONE_LISTENER);
	if (state->connections < POD_CONNECTIONS_MAX &&
	    insert(&connections, key, &empty_connection))
		c = bpf_map_lookup_elem(&connections, key);
	if (!c) {
		ports_count(key, -(ONE_CONNECTION + ONE_LISTENER));
		report_fault(key->pod, REASON_CONNECTIONS_FULL,
			     &(struct subject){0, &key->remote, host, key->remote_port});
		return;
	}
	__sync_fetch_and_add(&state->connections, 1);
	c->key = *key;
	c->id = bpf_get_socket_cookie(ops);
	c->opened = bpf_ktime_get_boot_ns();
	if (host)
		copy(&c->destination.name, host, NAME_SIZE, NAME_SIZE);
	ONCE(c->stage) = STAGE_SYN;
	bpf_sock_ops_cb_flags_set(ops, ops->bpf_sock_ops_cb_flags | BPF_SOCK_OPS_STATE_CB_FLAG);
	// One to a proxy counts once it is a tunnel to a secret's host.
	if (!leads_to_proxy(c))
		pod_count(key->pod, REASON_CONNECTION_FOLLOWED);
}

SEC("sockops")
int track(struct bpf_sock_ops *ops)
{
	struct connection_key key;
	u32 op = ops->op;

	if (op == BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB)
		hairpin_accepted(bpf_get_netns_cookie(ops), ops->rcv_nxt);
	if (op != BPF_SOCK_OPS_TCP_CONNECT_CB &&
	    (op != BPF_SOCK_OPS_STATE_CB || ops->args[1] != BPF_TCP_CLOSE))
		return 1;
	socket_key(ops, &key);
	if (op == BPF_SOCK_OPS_TCP_CONNECT_CB)
		connection_create(ops, &key);
	else
		connection_close(ops, &key);
	return 1;
}
