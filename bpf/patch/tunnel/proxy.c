// Whether a connection leads to a proxy that the operator trusts.
#include "names/host.h"
#include "private.h"

INLINE bool proxy_is_listed(const struct addr *remote, u16 port)
{
	struct proxy_network_key network = {32 + 128, port};

	__builtin_memcpy(network.addr, remote, sizeof(network.addr));
	if (bpf_map_lookup_elem(&proxy_networks, &network))
		return true;
	network.port = 0;
	return bpf_map_lookup_elem(&proxy_networks, &network);
}

GLOBAL bool proxy_is_trusted(u64 pod, const struct addr *remote, u32 port, const struct name *host)
{
	u32 i;

	if (!remote)
		return false;
	for_range (i, 0, PROXY_NAMES_MAX) {
		const struct proxy_name *proxy = bpf_map_lookup_elem(&proxy_names, &(u32){i});

		if (!proxy)
			break;
		if (proxy->has_stand_in && !addr_equal(remote, &(struct addr){}))
			continue;
		if ((!proxy->port || proxy->port == port) &&
		    (names_equal(host, &proxy->name) ||
		     host_has_address(pod, &proxy->name, remote)))
			return true;
	}
	return proxy_is_listed(remote, port);
}

INLINE bool leads_to_proxy(const struct connection *c)
{
	return proxy_is_trusted(c->key.pod, &c->key.remote, c->key.remote_port,
				virtual_ip_vouches(c->opened) ? &c->destination.name : NULL);
}
