// An index of candidate keys by the first four bytes of their keystream.
//
// A key's first record nearly always starts in one of a few ways, so its ciphertext tells what
// those bytes would be. The index only says which keys to try first. Its entries are overwritten
// and never deleted, and one that is stale, torn or lost costs nothing but time.
#pragma once

#include "report.h"

// The newest keys are not in it: a few trials find those, and one handshake at a time needs no
// more.
#define KEY_INDEX_LAG 8

// The first keys since a pod last had no connection waiting all go into one page, which is all that
// most pods ever need. Later ones are spread over the wide pages.
#define KEY_INDEX_NARROW 256
#define KEY_INDEX_PAGES 128
#define KEY_INDEX_BUCKETS 31 // in a page, which then fits 8 KiB with its key

// Four times the mean, when all of a pod's connections shake hands at once.
#define KEY_BUCKET_ENTRIES 63

// An entry has the low bits of a key's number, under the high bits of its keystream.
#define KEY_NUMBER_MASK 0x3ffff

struct key_bucket {
	u32 added;
	u32 entries[KEY_BUCKET_ENTRIES];
};

struct key_index_page {
	struct key_bucket buckets[KEY_INDEX_BUCKETS];
};

struct key_index_key {
	u64 pod;
	u64 page;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 64 * KEY_INDEX_PAGES);
	__type(key, struct key_index_key);
	__type(value, struct key_index_page);
	PINNED;
} key_index SEC(".maps");

INLINE struct key_index_key key_index_page_of(u64 pod, u32 keystream, bool is_wide)
{
	return (struct key_index_key){pod, is_wide ? keystream % KEY_INDEX_PAGES : KEY_INDEX_PAGES};
}

INLINE struct key_bucket *key_bucket_of(u64 pod, u32 keystream, bool is_wide)
{
	struct key_index_key at = key_index_page_of(pod, keystream, is_wide);
	struct key_index_page *page = bpf_map_lookup_elem(&key_index, &at);
	u32 bucket = keystream / KEY_INDEX_PAGES % KEY_INDEX_BUCKETS;

	return page ? &page->buckets[at_most(bucket, KEY_INDEX_BUCKETS - 1)] : NULL;
}
