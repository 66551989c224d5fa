// A connection's entry lives exactly as long as its socket. Packets cannot tell that: a reset may
// be ignored, and a socket may end without one.
#pragma once

#include "cut.h"
#include "edit.h"
#include "lock.h"
#include "names/host.h"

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

GLOBAL int connection_delete(struct connection_key *key)
{
	struct connection *c = key ? bpf_map_lookup_elem(&connections, key) : NULL;

	if (!c)
		return 0;
	// A holder that never lets go has been stopped by a fault of its CPU; the entry must go
	// anyway.
	repeat (16)
		if (connection_lock(c, key))
			break;
	if (c->stream.patched || c->stage == STAGE_RESET)
		bpf_map_update_elem(&closed, key, &(u8){}, BPF_ANY);
	cut_settle(c, false);
	edit_end(c);
	kept_free_all(c);
	// It stays locked, for whoever has already looked it up.
	wipe(&c->stage, sizeof(*c) - offsetof(struct connection, stage),
	     sizeof(*c) - offsetof(struct connection, stage));

	struct pod_state *state = bpf_map_lookup_elem(&pod_states, &key->pod);

	if (!bpf_map_delete_elem(&connections, key) && state)
		__sync_fetch_and_add(&state->connections, -1);
	return 0;
}

INLINE void connection_create(struct bpf_sock_ops *ops, struct connection_key *key)
{
	struct pod_state *state = bpf_map_lookup_elem(&pod_states, &key->pod);
	struct bpf_sock *sk = ops->sk;

	if (!state || !sk)
		return;
	connection_delete(key);
	if (bpf_map_lookup_elem(&closed, key))
		bpf_map_delete_elem(&closed, key);

	const struct name *host = socket_host(sk);

	if (!host && !address_places(key->pod, &key->remote) &&
	    !address_is_learned(key->pod, &key->remote))
		return;

	struct connection *c = NULL;

	if (state->connections < POD_CONNECTIONS_MAX &&
	    insert(&connections, key, &empty_connection))
		c = bpf_map_lookup_elem(&connections, key);
	if (!c) {
		report(key->pod, REASON_CONNECTIONS_FULL,
		       &(struct subject){0, &key->remote, host, key->remote_port});
		return;
	}
	__sync_fetch_and_add(&state->connections, 1);
	c->key = *key;
	c->id = (u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32();
	c->opened = bpf_ktime_get_boot_ns();
	if (host)
		copy(&c->destination.name, host, NAME_SIZE, NAME_SIZE);
	ONCE(c->stage) = STAGE_SYN;
	bpf_sock_ops_cb_flags_set(ops, ops->bpf_sock_ops_cb_flags | BPF_SOCK_OPS_STATE_CB_FLAG);
	pod_count(key->pod, REASON_CONNECTION_FOLLOWED);
}

SEC("sockops")
int track(struct bpf_sock_ops *ops)
{
	struct connection_key key;
	u32 op = ops->op;

	if (op != BPF_SOCK_OPS_TCP_CONNECT_CB &&
	    (op != BPF_SOCK_OPS_STATE_CB || ops->args[1] != BPF_TCP_CLOSE))
		return 1;
	socket_key(ops, &key);
	if (op == BPF_SOCK_OPS_TCP_CONNECT_CB)
		connection_create(ops, &key);
	else
		connection_delete(&key);
	return 1;
}
