// Adding facts and taking them away, on any number of CPUs at once.
#pragma once

#include "fact.h"

#define FACT_CLAIM_TRIES 4

static const struct fact_page empty_fact_page;

// fact_victim gives the index of a free place, or else of the fact that has gone longest unused.
GLOBAL u32 fact_victim(const struct fact_page *page)
{
	u64 victim = 0, i;

	if (!page)
		return 0;
	for (i = 0; i < FACTS_PER_PAGE; i++) {
		if (!page->facts[i].fingerprint)
			return i;
		// Without a branch, so that the verifier has one path to follow.
		s64 older = (s64)(page->facts[i].used - page->facts[victim].used) >> 63;

		barrier_var(older);
		victim = at_most(victim ^ ((victim ^ i) & older), FACTS_PER_PAGE - 1);
	}
	return victim;
}

GLOBAL bool fact_add(u64 pod, enum shelf shelf, u64 fingerprint)
{
	struct fact_page_key at = fact_page_of(pod, shelf, fingerprint);

	if (fact_use(pod, shelf, fingerprint))
		return true;

	struct fact_page *page = bpf_map_lookup_elem(&dns_facts, &at);
	if (!page) {
		bpf_map_update_elem(&dns_facts, &at, &empty_fact_page, BPF_NOEXIST);
		page = bpf_map_lookup_elem(&dns_facts, &at);
	}
	if (!page)
		return false;

	repeat (FACT_CLAIM_TRIES) {
		struct fact *fact = &page->facts[at_most(fact_victim(page), FACTS_PER_PAGE - 1)];
		u64 old = ONCE(fact->fingerprint);

		// The time goes first, so that no other CPU takes the new fact for the oldest.
		ONCE(fact->used) = bpf_ktime_get_boot_ns();
		if (__sync_val_compare_and_swap(&fact->fingerprint, old, fingerprint) == old)
			return true;
	}
	return false;
}

GLOBAL bool fact_is_recent(u64 pod, enum shelf shelf, u64 fingerprint, u64 age)
{
	struct fact *fact = fact_find(pod, shelf, fingerprint);

	if (!fact)
		return false;

	u64 used = ONCE(fact->used);
	return bpf_ktime_get_boot_ns() - used <= age;
}

GLOBAL bool fact_remove(u64 pod, enum shelf shelf, u64 fingerprint)
{
	struct fact *fact = fact_find(pod, shelf, fingerprint);

	return fact &&
	       __sync_val_compare_and_swap(&fact->fingerprint, fingerprint, 0) == fingerprint;
}
