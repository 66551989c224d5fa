// Candidate keys. Probes append them to a ring of the pod's own, knowing neither the connection
// nor the direction. The patch program finds a connection's key by trial, and wipes it here.
#pragma once

#include "report.h"

enum key_limit {
	KEYS_PER_PAGE = 32,
	KEY_PAGES_PER_POD = 512,
	KEY_PAGES_PER_GROUP = 16,
	KEY_GROUPS_SAVED = 256,
	POD_KEY_PAGES_SAVED_MAX = 8192,
	POD_KEY_GROUPS_HELD_MAX = 256,
};

enum key_cipher {
	KEY_CIPHER_UNKNOWN = 0, // each that fits the length is tried
	KEY_CIPHER_AES_GCM = 1,
	KEY_CIPHER_CHACHA20 = 2,
};

struct key {
	u8 key[32];
	u8 iv[12];
	u8 key_length; // 16 or 32; 0 in a slot that is empty or being written
	u8 iv_length;  // 12, or 4 for the salt of AES-GCM in TLS 1.2
	u8 cipher;
	u8 reserved[9];
} ALIGNED;

struct key_page_key {
	u64 pod;
	u64 page;
};

// The ring is made of pages so that a pod pays only for what it has used.
struct key_page {
	struct key keys[KEYS_PER_PAGE];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 512 * KEY_PAGES_PER_POD);
	__type(key, struct key_page_key);
	__type(value, struct key_page);
	PINNED;
} keys SEC(".maps");

struct key_upkeep_key {
	u64 pod;
};

// What key_index.h and key_store.h count for a pod. It is made with the pod's first ClientHello.
struct key_upkeep {
	s64 awaited;	  // connections that have yet to find their key for data
	u64 awaited_from; // the number of keys when the first of them came
	u64 indexed;
	u64 groups_aged; // so many have been saved, or found not to be needed
	u64 groups_swept;
	s64 groups_held;
	s64 pages_saved;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PODS_MAX);
	__type(key, struct key_upkeep_key);
	__type(value, struct key_upkeep);
	PINNED;
} key_upkeep SEC(".maps");

INLINE struct key_upkeep *key_upkeep_of(u64 pod)
{
	return bpf_map_lookup_elem(&key_upkeep, &(struct key_upkeep_key){pod});
}

INLINE struct key_page_key key_page_of(u64 pod, u64 number)
{
	return (struct key_page_key){pod, number / KEYS_PER_PAGE % KEY_PAGES_PER_POD};
}

INLINE struct key *key_in_page(void *map, struct key_page_key at, u64 number)
{
	struct key_page *page = bpf_map_lookup_elem(map, &at);

	if (!page)
		return NULL;
	// Or the compiler adds the offset before the test.
	barrier_var(page);
	return &page->keys[number % KEYS_PER_PAGE];
}

// key_slot gives the place of the pod's nth key, or NULL if its page has never been used.
INLINE struct key *key_slot(u64 pod, u64 number)
{
	return key_in_page(&keys, key_page_of(pod, number), number);
}

static const struct key_page empty_key_page;

// key_add appends a candidate. The caller wipes its own copy.
INLINE void key_add(u64 pod, const struct key *key)
{
	struct pod_state *state = bpf_map_lookup_elem(&pod_states, &pod);

	if (!state)
		return;

	u64 number = __sync_fetch_and_add(&state->keys_added, 1);
	struct key *slot = key_slot(pod, number);

	if (!slot) {
		struct key_page_key at = key_page_of(pod, number);

		update(&keys, &at, &empty_key_page, BPF_NOEXIST);
		slot = key_slot(pod, number);
	}
	if (!slot) {
		count(pod, REASON_KEYS_FULL);
		return;
	}
	// A reader may see a torn key. That is harmless: it fails the trial.
	*slot = *key;
	count(pod, REASON_KEY_CAPTURED);

	struct key_upkeep *upkeep = key_upkeep_of(pod);

	// The probe was preempted, and others have taken its slot for empty.
	if (upkeep && ONCE(upkeep->indexed) > number)
		upkeep->indexed = number;
}
