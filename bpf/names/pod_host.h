// The real addresses behind a virtual IP: those of the last answer that a pod got for the host.
// They are kept per pod, so one pod's answers never steer another pod's connections.
#pragma once

#include "common/pod.h"
#include "config.h"
#include "match.h"

struct host_addresses {
	struct addr list[HOST_ADDRESSES_MAX];
	u64 sum; // of the fingerprints of all the answer's addresses, and so the same in any order
	u32 count;
	u32 reserved;
};

struct pod_host_key {
	u64 pod;
	u64 host; // a fingerprint of the name and the family
};

struct pod_host {
	struct bpf_spin_lock lock; // over addresses and turn
	u32 turn;
	u64 answered; // CLOCK_BOOTTIME
	struct host_addresses addresses;
	struct name name;
	u8 reserved[32];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, POD_HOSTS_MAX);
	__type(key, struct pod_host_key);
	__type(value, struct pod_host);
	PINNED;
} pod_hosts SEC(".maps");

struct wildcard_count_key {
	u64 pod;
};

// How many entries of pod_hosts each pod has made through wildcard rules. Rules bound the others.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PODS_MAX);
	__type(key, struct wildcard_count_key);
	__type(value, u64);
	PINNED;
} wildcard_counts SEC(".maps");

// Bytes, since a struct that holds a lock may live only in a map of its own.
static const u8 empty_pod_host[sizeof(struct pod_host)] ALIGNED;

INLINE u64 *wildcard_count(u64 pod)
{
	struct wildcard_count_key key = {pod};
	u64 *count = bpf_map_lookup_elem(&wildcard_counts, &key), zero = 0;

	if (count)
		return count;
	bpf_map_update_elem(&wildcard_counts, &key, &zero, BPF_NOEXIST);
	return bpf_map_lookup_elem(&wildcard_counts, &key);
}

INLINE void pod_host_create(const struct pod_host_key *key, enum rule_match match)
{
	if (match == MATCH_EXACT) {
		bpf_map_update_elem(&pod_hosts, key, empty_pod_host, BPF_NOEXIST);
		return;
	}

	const struct dns_settings *config = dns_config_get();
	u64 *count = wildcard_count(key->pod);

	if (!config || !count)
		return;
	if (__sync_fetch_and_add(count, 1) >= config->wildcard_quota ||
	    bpf_map_update_elem(&pod_hosts, key, empty_pod_host, BPF_NOEXIST))
		__sync_fetch_and_add(count, -1);
}

// pod_host_get gives NULL when the pod or the node has no room for another host.
INLINE struct pod_host *pod_host_get(u64 pod, u64 id, enum rule_match match)
{
	struct pod_host_key key = {pod, id};
	struct pod_host *host = bpf_map_lookup_elem(&pod_hosts, &key);

	if (host)
		return host;
	pod_host_create(&key, match);
	return bpf_map_lookup_elem(&pod_hosts, &key);
}

// pod_host_update says whether the addresses differ from those of the last answer.
INLINE bool pod_host_update(struct pod_host *host, const struct name *name,
			    const struct host_addresses *addresses)
{
	host->answered = bpf_ktime_get_boot_ns();
	// A server that rotates the same addresses could otherwise cancel the rotation here.
	if (host->addresses.sum == addresses->sum)
		return false;
	host->name = *name;
	bpf_spin_lock(&host->lock);
	host->addresses = *addresses;
	bpf_spin_unlock(&host->lock);
	return true;
}

#define NEXT_TURN 0

// pod_host_pick gives one of a host's addresses: the next in turn, or the one that a seed selects.
INLINE bool pod_host_pick(struct pod_host *host, u64 seed, struct addr *addr)
{
	bpf_spin_lock(&host->lock);
	u64 count = host->addresses.count;
	u64 turn = seed == NEXT_TURN ? host->turn++ : seed;

	if (count)
		*addr = host->addresses.list[at_most(turn % count, HOST_ADDRESSES_MAX - 1)];
	bpf_spin_unlock(&host->lock);
	return count != 0;
}
