// Adding facts, on any number of CPUs at once.
#pragma once

#include "fact.h"

#define FACT_CLAIM_TRIES 4

static const struct fact_page empty_fact_page;

GLOBAL bool fact_add(u64 pod, u64 fingerprint)
{
	struct fact_page_key at = fact_page_of(pod, fingerprint);
	struct fact_page *page = bpf_map_lookup_elem(&dns_facts, &at);

	if (!page) {
		bpf_map_update_elem(&dns_facts, &at, &empty_fact_page, BPF_NOEXIST);
		page = bpf_map_lookup_elem(&dns_facts, &at);
	}
	if (!page)
		return false;

	repeat (FACT_CLAIM_TRIES) {
		struct fact *fact = fact_place(page, fingerprint);
		u64 old = ONCE(fact->fingerprint);

		// The time goes first, so that no other CPU takes the new fact for the oldest.
		ONCE(fact->used) = bpf_ktime_get_boot_ns();
		if (old == fingerprint ||
		    __sync_val_compare_and_swap(&fact->fingerprint, old, fingerprint) == old)
			return true;
	}
	return false;
}
