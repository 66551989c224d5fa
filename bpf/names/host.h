// Which host a connection leads to. This is all that the patch object knows of names.
#pragma once

#include "fact.h"
#include "fingerprint.h"

struct socket_host {
	struct name name;
	struct addr virtual_ip;
	__be16 port;
	u8 reserved[14];
};

// Present from a connect to a virtual IP until the socket's next connect. The host is kept with the
// socket because a CNI's load balancer may change the address once more.
struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct socket_host);
	PINNED;
} socket_hosts SEC(".maps");

// socket_host gives the host whose virtual IP the socket was connected to, or NULL.
INLINE const struct name *socket_host(struct bpf_sock *sk)
{
	struct socket_host *host = bpf_sk_storage_get(&socket_hosts, sk, NULL, 0);

	return host ? &host->name : NULL;
}

// address_is_learned says whether a trusted answer gave the pod this address, for any name that
// matched one of its rules.
INLINE bool address_is_learned(u64 pod, const struct addr *addr)
{
	return fact_use(pod, address_fingerprint(addr));
}

// host_has_address says whether a trusted answer gave the pod this address for exactly this name.
INLINE bool host_has_address(u64 pod, const struct name *name, const struct addr *addr)
{
	return fact_use(pod, host_address_fingerprint(name_fingerprint(name), addr));
}
