// Whether a secret's hosts and ports allow a connection.
#include "private.h"

INLINE bool network_has(const struct host_rule *rule, const struct addr *addr)
{
	u64 high = bpf_be64_to_cpu(load64(&rule->match) ^ load64(addr));
	u64 low = bpf_be64_to_cpu(load64(&rule->match.bytes[8]) ^ load64(&addr->bytes[8]));
	u32 bits = rule->prefix_length;

	if (bits > 64)
		return !high && !(low >> (128 - bits));
	return !bits || !(high >> (64 - bits));
}

enum rule_finding {
	FOUND_ANY = 1 << 0,
	FOUND_ADDRESS = 1 << 1,
	FOUND_NAME = 1 << 2,
	FOUND_OTHER_NAME = 1 << 3,
};

GLOBAL u32 rule_finding(struct connection *c, const struct host_rule *rule)
{
	if (!c || !rule)
		return 0;
	if (rule->kind == HOST_RULE_ANY)
		return FOUND_ANY;
	if (rule->kind == HOST_RULE_NETWORK) {
		struct addr address = destination_address(c);

		return network_has(rule, &address) && !addr_equal(&address, &(struct addr){})
			   ? FOUND_ADDRESS
			   : 0;
	}
	NO_UNROLL
	for (u32 i = 0; i < CONNECTION_RULES_MAX; i++)
		if (rule->kind == HOST_RULE_NAME && c->destination.rules[i] == load64(&rule->match))
			return FOUND_NAME;
	return FOUND_OTHER_NAME;
}

GLOBAL bool secret_has_rule(const struct secret *secret, u64 id)
{
	u32 i;

	if (!secret)
		return false;
	for_range (i, 0, secret->host_count) {
		const struct host_rule *rule = &secret->hosts[masked(i, SECRET_HOSTS_MAX - 1)];

		if (rule->kind == HOST_RULE_NAME && load64(&rule->match) == id)
			return true;
	}
	return false;
}

// secret_matches_name goes by the name itself, for a connection whose list of rules is full.
INLINE bool secret_matches_name(struct connection *c, struct secret_work *w,
				const struct secret *secret)
{
	u32 i;

	copy(&w->host.name, &c->destination.name, NAME_SIZE, NAME_SIZE);
	for_range (i, 0, c->destination.name_length) {
		u64 id = name_rule_at(&w->host, i);

		if (id && secret_has_rule(secret, id))
			return true;
	}
	return false;
}

INLINE enum host_verdict secret_host_verdict(struct connection *c, struct secret_work *w,
					     const struct secret *secret)
{
	const struct destination *d = &c->destination;
	u32 found = unknown_zero, i;

	for_range (i, 0, secret->host_count)
		found |= rule_finding(c, &secret->hosts[masked(i, SECRET_HOSTS_MAX - 1)]);
	if (found & FOUND_ANY)
		return HOST_ANY;
	if (unlikely(d->rules[CONNECTION_RULES_MAX - 1]) && !(found & FOUND_NAME) &&
	    secret_matches_name(c, w, secret))
		found |= FOUND_NAME;
	if (found & FOUND_NAME && (d->name_reached || found & FOUND_ADDRESS))
		return HOST_ALLOWED;
	// Beside names, an address only vouches for them: another site may share it.
	if (found & FOUND_OTHER_NAME && d->has_server_name)
		return HOST_REFUSED;
	return found & FOUND_ADDRESS ? HOST_ALLOWED : HOST_REFUSED;
}

INLINE bool secret_allows_port(const struct connection *c, const struct secret *secret)
{
	for (u32 i = 0; i < SECRET_PORTS_MAX && i < secret->port_count; i++)
		if (secret->ports[i] == connection_port(c))
			return true;
	return !secret->port_count;
}
