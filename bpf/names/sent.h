// What a pod has lately sent, as fingerprints: its open queries, and its own answers from port 53.
//
// Each pod has one list, and always takes the first place that it can. So the usual few entries
// share a cache line, and a search ends at the first place that was never used.
#pragma once

#include "common/pod.h"

enum sent_limit {
	SENT_PER_POD = 504, // with the map's own header, just under 8 KiB
};

#define SENT_LIFETIME (30 * NS_PER_S)
#define SENT_WITHDRAWN 1 // in place of a fingerprint

struct sent {
	u64 fingerprint; // 0 in a place that was never used
	u64 time;	 // CLOCK_BOOTTIME
};

struct sent_key {
	u64 pod;
};

struct sent_list {
	struct sent entries[SENT_PER_POD];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PODS_MAX);
	__type(key, struct sent_key);
	__type(value, struct sent_list);
	PINNED;
} dns_sent SEC(".maps");

static const struct sent_list empty_sent_list;

INLINE struct sent_list *sent_list_of(u64 pod)
{
	return bpf_map_lookup_elem(&dns_sent, &(struct sent_key){pod});
}

INLINE struct sent *sent_at(struct sent_list *list, u32 i)
{
	return &list->entries[at_most(i, SENT_PER_POD - 1)];
}

// sent_is_recent allows for a time that another CPU has written since now was read.
INLINE bool sent_is_recent(const struct sent *sent, u64 now)
{
	return (s64)(now - ONCE(sent->time)) <= (s64)SENT_LIFETIME;
}

// sent_claim takes the first place that is not needed, or else that of the oldest entry.
INLINE void sent_claim(struct sent_list *list, u64 fingerprint)
{
	u64 now = bpf_ktime_get_boot_ns(), oldest = now;
	struct sent *victim = list->entries;
	u32 i;

	for_range (i, 0, SENT_PER_POD) {
		struct sent *sent = sent_at(list, i);
		u64 old = ONCE(sent->fingerprint);

		if (old <= SENT_WITHDRAWN || !sent_is_recent(sent, now)) {
			// The time goes first, so that no other CPU takes the new entry for a stale
			// one.
			ONCE(sent->time) = now;
			if (__sync_val_compare_and_swap(&sent->fingerprint, old, fingerprint) ==
			    old)
				return;
		} else if (sent->time < oldest) {
			oldest = sent->time;
			victim = sent;
		}
	}
	ONCE(victim->time) = now;
	ONCE(victim->fingerprint) = fingerprint;
}

// sent_add makes an entry even if there is one like it: a query that is sent twice may be answered
// twice, and a client could take either answer.
GLOBAL bool sent_add(u64 pod, u64 fingerprint)
{
	struct sent_list *list = sent_list_of(pod);

	if (!list) {
		bpf_map_update_elem(&dns_sent, &(struct sent_key){pod}, &empty_sent_list,
				    BPF_NOEXIST);
		list = sent_list_of(pod);
	}
	if (!list)
		return false;
	sent_claim(list, fingerprint);
	return true;
}

// sent_index gives the place of a recent entry, or SENT_PER_POD.
GLOBAL u32 sent_index(struct sent_list *list, u64 fingerprint)
{
	u32 i;

	if (!list)
		return SENT_PER_POD;
	for_range (i, 0, SENT_PER_POD) {
		const struct sent *sent = sent_at(list, i);

		if (!sent->fingerprint)
			break;
		if (sent->fingerprint == fingerprint &&
		    sent_is_recent(sent, bpf_ktime_get_boot_ns()))
			return i;
	}
	return SENT_PER_POD;
}

INLINE struct sent *sent_find(struct sent_list *list, u64 fingerprint)
{
	u32 i = sent_index(list, fingerprint);

	return list && i < SENT_PER_POD ? sent_at(list, i) : NULL;
}

INLINE void sent_withdraw(struct sent *sent, u64 fingerprint)
{
	__sync_val_compare_and_swap(&sent->fingerprint, fingerprint, SENT_WITHDRAWN);
}
