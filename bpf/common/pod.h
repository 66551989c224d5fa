// Pods. A pod's identity is the cookie of its network namespace, which is never reused.
#pragma once

#include "addr.h"

enum pod_limit {
	PODS_MAX = 1024,
	POD_ADDRESSES_MAX = 4,
	POD_SECRETS_MAX = 256,
};

enum pod_flag {
	POD_NO_VIRTUAL_IP = 1 << 0, // answers are learned but not rewritten
};

// Written only by Go, and replaced whole.
struct pod {
	// Differs whenever any of the pod's bindings does, and is written after them. Connections
	// keep a policy decision only while it stays the same.
	u64 generation;
	u32 flags;
	u32 veth; // index of the node's end
	u32 address_count;
	u32 tag_count;
	struct addr addresses[POD_ADDRESSES_MAX];
	// The tags of the pod's bindings, to recognise a placeholder that is cut inside its tag.
	u64 tags[POD_SECRETS_MAX];
	u8 name[320]; // namespace/name
	u8 uid[64];
	u64 bound; // CLOCK_BOOTTIME, when Go first wrote the pod; only Go reads it
	u8 reserved[56];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PODS_MAX);
	__type(key, u64);
	__type(value, struct pod);
	PINNED;
} pods SEC(".maps");

// The pod behind each interface index on the node.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, PODS_MAX);
	__type(key, u32);
	__type(value, u64);
	PINNED;
} veths SEC(".maps");

// pod_of_device is for programs on an interface inside the pod.
INLINE u64 pod_of_device(struct __sk_buff *skb)
{
	return kernel_skb(skb)->dev->nd_net.net->net_cookie;
}

// pod_of_task is for probes. The result names a pod only if the pods map has it.
INLINE u64 pod_of_task(void)
{
	return bpf_get_current_task_btf()->nsproxy->net_ns->net_cookie;
}

INLINE bool pod_has_address(const struct pod *pod, const struct addr *addr)
{
	UNROLL
	for (u32 i = 0; i < POD_ADDRESSES_MAX; i++)
		if (i < pod->address_count && addr_equal(&pod->addresses[i], addr))
			return true;
	return false;
}
