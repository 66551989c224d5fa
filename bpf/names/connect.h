// Turning a virtual IP into a real address when a socket connects, and back when it is asked.
#pragma once

#include <linux/in.h>

#include "common/report.h"
#include "host.h"
#include "pod_host.h"
#include "virtual_ip.h"

// What a cgroup program returns.
#define CALL_FAILS 0
#define CALL_PROCEEDS 1

// host_behind gives the host of a virtual IP, or NULL, and sets the address to which it leads.
INLINE const struct pod_host *host_behind(u64 pod, const struct addr *addr, struct addr *real)
{
	const struct virtual_ip *entry = bpf_map_lookup_elem(&virtual_ips, addr);

	if (!entry)
		return NULL;

	struct pod_host_key key = {pod, entry->host};
	struct pod_host *host = bpf_map_lookup_elem(&pod_hosts, &key);

	return host && pod_host_address(host, entry->slot, real) ? host : NULL;
}

// check_real_address fails a call to a virtual IP that stands for nothing in this pod, which would
// otherwise wait for a timeout.
INLINE int check_real_address(struct bpf_sock_addr *call, u64 pod, const struct addr *addr)
{
	const struct dns_settings *config = dns_config_get();

	if (!config || !(range_contains(&config->v4, addr) || range_contains(&config->v6, addr)))
		return CALL_PROCEEDS;
	// A resolver behind a proxy may hand out addresses of the same range.
	if (!bpf_map_lookup_elem(&pods, &pod) || address_is_learned(pod, addr))
		return CALL_PROCEEDS;

	const struct virtual_ip *entry = bpf_map_lookup_elem(&virtual_ips, addr);
	struct subject subject = {
	    .addr = addr,
	    .host = entry ? &entry->name : NULL,
	    .port = bpf_ntohs(call->user_port),
	};

	report(pod, REASON_VIRTUAL_IP_UNKNOWN, &subject);
	bpf_set_retval(-EHOSTUNREACH);
	return CALL_FAILS;
}

// socket_connect puts a real address in place of a virtual IP.
INLINE int socket_connect(struct bpf_sock_addr *call, struct addr *addr)
{
	u64 pod = bpf_get_netns_cookie(call);
	struct addr real;
	const struct pod_host *host = host_behind(pod, addr, &real);

	if (!host) {
		// A socket can be connected again, and must not take its last host along.
		bpf_sk_storage_delete(&socket_hosts, call->sk);
		return check_real_address(call, pod, addr);
	}

	struct socket_host *kept =
	    bpf_sk_storage_get(&socket_hosts, call->sk, NULL, BPF_SK_STORAGE_GET_F_CREATE);

	// Without memory for it the connection still works, as one to a learned address.
	if (kept) {
		kept->name = host->name;
		kept->virtual_ip = *addr;
		kept->port = call->user_port;
		kept->connected = bpf_ktime_get_boot_ns();
	}
	if (call->protocol != IPPROTO_UDP)
		count(pod, REASON_VIRTUAL_IP_CONNECTED);
	*addr = real;
	return CALL_PROCEEDS;
}

// socket_peer gives back the address that a socket was connected to, if that was a virtual IP.
INLINE int socket_peer(struct bpf_sock_addr *call, struct addr *addr)
{
	const struct socket_host *kept = bpf_sk_storage_get(&socket_hosts, call->sk, NULL, 0);

	if (kept) {
		*addr = kept->virtual_ip;
		call->user_port = kept->port;
	}
	return CALL_PROCEEDS;
}
