// Whether a connection leads to a proxy that the operator trusts.
#include "names/host.h"
#include "private.h"

INLINE bool proxy_is_listed(const struct connection_key *key)
{
	struct proxy_network_key network = {32 + 128, key->remote_port};

	__builtin_memcpy(network.addr, &key->remote, sizeof(network.addr));
	if (bpf_map_lookup_elem(&proxy_networks, &network))
		return true;
	network.port = 0;
	return bpf_map_lookup_elem(&proxy_networks, &network);
}

GLOBAL bool proxy_is_trusted(const struct connection_key *key, const struct name *host)
{
	u32 i;

	if (!key)
		return false;
	for_range (i, 0, PROXY_NAMES_MAX) {
		const struct proxy_name *proxy = bpf_map_lookup_elem(&proxy_names, &(u32){i});

		if (!proxy)
			break;
		if ((!proxy->port || proxy->port == key->remote_port) &&
		    (names_equal(host, &proxy->name) ||
		     host_has_address(key->pod, &proxy->name, &key->remote)))
			return true;
	}
	return proxy_is_listed(key);
}

INLINE bool leads_to_proxy(const struct connection *c)
{
	return proxy_is_trusted(&c->key,
				virtual_ip_vouches(c->opened) ? &c->destination.name : NULL);
}
