// Host rules by pod: whether a name or an address concerns any secret of a pod. They decide what
// is rewritten and followed. Whether one secret is swapped is for its own policy to say.
#pragma once

#include "addr.h"

enum place {
	PLACE_AUTH = 1 << 0,
	PLACE_HEADER = 1 << 1,
	PLACE_NAMED_HEADER = 1 << 2,
	PLACE_URL = 1 << 3,
	PLACE_BODY = 1 << 4,
	PLACE_ANYWHERE = 1 << 5,
	PLACE_LOGIN = 1 << 6,
	// Where a value that comes back is masked.
	PLACE_RESPONSE = 1 << 7,
	PLACE_WHOLE_RESPONSE = 1 << 8,
	// Only requests that match a rule may carry the value.
	PLACE_RULED = 1 << 9,
};

enum rule_limit {
	NAME_RULES_MAX = 65536,
	POD_RULES_MAX = 131072,
};

// Every name rule on the node. `*.example.com` is stored as `.example.com`, and matches names at
// any depth below it. An id is a hash of that text, made by Go, and is never 0.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, NAME_RULES_MAX);
	__type(key, struct name);
	__type(value, u64);
	PINNED;
} name_rules SEC(".maps");

struct pod_rule_key {
	u64 pod;
	u64 rule;
};

// The union of the places of the pod's secrets that have the name rule.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, POD_RULES_MAX);
	__type(key, struct pod_rule_key);
	__type(value, u32);
	PINNED;
} pod_rules SEC(".maps");

struct pod_network_key {
	u32 prefix_length; // 64 for the pod, plus the network's out of 128
	u8 pod[8];	   // in the machine's byte order
	u8 addr[16];
};

// The union of the places of the pod's secrets with an address rule that covers the whole network.
// The rule `*` is the network ::/0.
struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, POD_RULES_MAX);
	__type(key, struct pod_network_key);
	__type(value, u32);
	PINNED;
} pod_networks SEC(".maps");

// name_rule_at gives the id of the rule that matches the name from that offset on, or 0.
INLINE u64 name_rule_at(const struct padded_name *name, u32 offset)
{
	const u8 *suffix = &name->name.text[at_most(offset, NAME_SIZE - 1)];

	if (offset && *suffix != '.')
		return 0;

	u64 *rule = bpf_map_lookup_elem(&name_rules, suffix);
	return rule ? *rule : 0;
}

// address_places gives the places of the pod's secrets for an address: 0 if no rule covers it.
INLINE u32 address_places(u64 pod, const struct addr *addr)
{
	struct pod_network_key key = {.prefix_length = 64 + 128};

	__builtin_memcpy(key.pod, &pod, sizeof(key.pod));
	__builtin_memcpy(key.addr, addr, sizeof(key.addr));

	u32 *places = bpf_map_lookup_elem(&pod_networks, &key);
	return places ? *places : 0;
}
