// Evidence: what maps/diagnosis needs to say why a secret is not swapped. No decision on traffic
// rests on it, so it is written without a lock, and is lost when there is no memory for it.
#pragma once

#include "report.h"
#include "secret.h"

enum evidence_limit {
	SIGHTINGS_MAX = 16,
	BINDING_USES_MAX = 16384, // an idle node pays 16 bytes for each
};

// What is seen and not counted. The numbers go on from those of enum reason.
enum sign {
	// A name that none of the pod's rules matches was in an answer, a ClientHello or a CONNECT.
	SIGN_OTHER_NAME = 128,
	// A secret's host was named on a connection that is not followed.
	SIGN_UNFOLLOWED_HELLO = 129,
	SIGN_NO_SUCH_HOST = 130, // DNS says that a rule's own name does not exist
	SIGN_UNBOUND_PLACEHOLDER = 131,
	SIGN_SIGV4 = 132,
	SIGN_HASHED_LOGIN = 133,
};

struct sighting {
	u64 first; // CLOCK_BOOTTIME
	u64 last;  // or 0 if there is none
	u32 what;  // a reason or a sign
	u16 port;
	u16 reserved;
	struct addr addr;
	struct name host;
};

// The last few sightings that differ. A new one takes the place of the one that was added first.
struct sighting_list {
	u64 added;
	u64 hashes[SIGHTINGS_MAX];
	struct sighting entries[SIGHTINGS_MAX];
};

// A pod has two lists, so that its other traffic cannot crowd out a fault.
enum sighting_topic {
	TOPIC_FAULTS = 0, // of connections and lookups, in which no placeholder was seen
	TOPIC_NAMES = 1,
};

struct sighting_key {
	u64 pod;
	u64 topic;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 2 * PODS_MAX);
	__type(key, struct sighting_key);
	__type(value, struct sighting_list);
	PINNED;
} sightings SEC(".maps");

// What has become of one placeholder of a pod.
struct binding_use {
	u64 secret; // at the last swap or refusal
	u64 first_swap;
	u64 last_swap; // not of a request in which it was refused too
	u64 refused_connection;
	u64 refused_request;
	struct sighting refusal; // the last under that secret
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, BINDING_USES_MAX);
	__type(key, struct binding_key);
	__type(value, struct binding_use);
	PINNED;
} binding_uses SEC(".maps");

// evidence_entry makes the entry if there is none. The key starts with a pod.
INLINE void *evidence_entry(void *map, const void *key)
{
	static const struct sighting_list zeros;
	void *entry = bpf_map_lookup_elem(map, key);

	_Static_assert(sizeof(zeros) >= sizeof(struct binding_use), "zeros fill either entry");
	if (likely(entry) || !bpf_map_lookup_elem(&pod_states, key))
		return entry;
	bpf_map_update_elem(map, key, &zeros, BPF_NOEXIST);
	return bpf_map_lookup_elem(map, key);
}

INLINE void sighting_fill(struct sighting *s, u32 what, const struct subject *subject)
{
	s->what = what;
	s->port = subject->port;
	bpf_probe_read_kernel(&s->addr, sizeof(s->addr), subject->addr);
	bpf_probe_read_kernel(&s->host, sizeof(s->host), subject->host);
	s->last = bpf_ktime_get_boot_ns();
	s->first = s->first ?: s->last;
}

INLINE u64 sighting_hash(u32 what, const struct name *host)
{
	u64 hash = what;

	NO_UNROLL
	for (u32 i = 0; host && i < NAME_SIZE / sizeof(u64); i++) {
		u64 word = ((const u64 *)host)[i];

		if (!word)
			break;
		hash = (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15;
	}
	return hash;
}

// sighting_place gives the index of the entry that is alike, or makes room for one.
GLOBAL u32 sighting_place(struct sighting_list *list, u32 what, const struct name *host)
{
	if (!list)
		return 0;

	u64 hash = sighting_hash(what, host);

	NO_UNROLL
	for (u32 i = 0; i < SIGHTINGS_MAX; i++)
		if (list->hashes[masked(i, SIGHTINGS_MAX - 1)] == hash)
			return i;

	u64 oldest = masked(list->added++, SIGHTINGS_MAX - 1);

	list->hashes[oldest] = hash;
	list->entries[oldest].first = 0;
	return oldest;
}

// sighting_note takes a reason or a sign.
INLINE void sighting_note(u64 pod, u32 what, const struct subject *subject)
{
	bool is_name = what == SIGN_OTHER_NAME || what == REASON_WRONG_SERVER_NAME;
	struct sighting_list *list = evidence_entry(
	    &sightings, &(struct sighting_key){pod, is_name ? TOPIC_NAMES : TOPIC_FAULTS});

	if (!list)
		return;

	u64 i = masked(sighting_place(list, what, subject->host), SIGHTINGS_MAX - 1);

	sighting_fill(&list->entries[i], what, subject);
}

// report_fault is `report` for a refusal that concerns a host, and no one secret.
INLINE void report_fault(u64 pod, enum reason reason, const struct subject *subject)
{
	report(pod, reason, subject);
	sighting_note(pod, reason, subject);
}
