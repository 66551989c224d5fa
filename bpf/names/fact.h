// What DNS has shown about a pod, as a set of fingerprints.
//
// Each pod has its own pages, and a fingerprint belongs on one of them. A full page forgets the
// fact that has gone longest unused. So a pod's memory is bounded, needs no sweeping by Go, and
// cannot be spent by another pod.
#pragma once

#include "common/pod.h"

enum fact_limit {
	FACTS_PER_PAGE = 120, // with the map's own header, just under 2 KiB
	ADDRESS_PAGES = 56,
	QUERY_PAGES = 8,
};

// The shelves keep queries, which a pod makes at will, from pushing addresses out.
enum shelf {
	SHELF_ADDRESSES,
	SHELF_QUERIES,
};

struct fact {
	u64 fingerprint; // 0 in a free place
	u64 used;	 // CLOCK_BOOTTIME
};

struct fact_page_key {
	u64 pod;
	u64 page;
};

struct fact_page {
	struct fact facts[FACTS_PER_PAGE];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, (ADDRESS_PAGES + QUERY_PAGES) * PODS_MAX);
	__type(key, struct fact_page_key);
	__type(value, struct fact_page);
	PINNED;
} dns_facts SEC(".maps");

INLINE struct fact_page_key fact_page_of(u64 pod, enum shelf shelf, u64 fingerprint)
{
	if (shelf == SHELF_QUERIES)
		return (struct fact_page_key){pod, ADDRESS_PAGES + fingerprint % QUERY_PAGES};
	return (struct fact_page_key){pod, fingerprint % ADDRESS_PAGES};
}

INLINE struct fact *fact_find(u64 pod, enum shelf shelf, u64 fingerprint)
{
	struct fact_page_key at = fact_page_of(pod, shelf, fingerprint);
	struct fact_page *page = bpf_map_lookup_elem(&dns_facts, &at);

	if (!page || !fingerprint)
		return NULL;
	for (u32 i = 0; i < FACTS_PER_PAGE; i++)
		if (page->facts[i].fingerprint == fingerprint)
			return &page->facts[i];
	return NULL;
}

// fact_use says whether a fact is known, and keeps it from being forgotten next.
GLOBAL bool fact_use(u64 pod, enum shelf shelf, u64 fingerprint)
{
	struct fact *fact = fact_find(pod, shelf, fingerprint);

	if (!fact)
		return false;
	fact->used = bpf_ktime_get_boot_ns();
	return true;
}
