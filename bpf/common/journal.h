// The journal: the last few seconds' events, for the audit record and for watchers.
//
// A quiet pod's events have an entry each. A busy pod's equal events of one second share an entry,
// which counts them. Readers poll the map and take nothing out, so each sees everything and none is
// woken. They delete entries once those are old.
#pragma once

#include "event.h"
#include "pod.h"
#include "reason.h"
#include "secret.h"
#include "word.h"

// The limits are on the entries of one second. A pod's first detailed ones have one event each, and
// the next are sums by method and path. Past the node's limit, it still has a share of those. Then
// come plain sums, with no method or path, and past them one entry counts what is lost.
enum journal_limit {
	JOURNAL_MAX = 16384,
	JOURNAL_POD_SINGLE = 32,
	JOURNAL_POD_DETAILED = 96,
	JOURNAL_POD_PLAIN = 32,
	JOURNAL_NODE_DETAILED = 1024,
	JOURNAL_SHARE_DIVISOR = 8,
};

enum journal_flag {
	JOURNAL_FOR_RECORD = 1 << 0, // it stays until it is in the record
	// These only count a pod's events,
	JOURNAL_EXCESS = 1 << 1, // past its limit
	JOURNAL_MISSED = 1 << 2, // while the record's writer was away
};

// Times are on CLOCK_BOOTTIME. Readers keep moving theirs, so that entries end once they are gone.
enum journal_word {
	JOURNAL_WATCHED_UNTIL = 0,
	JOURNAL_RECORDED_UNTIL = 1, // 0 if no record is kept
	JOURNAL_DROPPED = 2,	    // events of the record that found no entry
	JOURNAL_NODE_TALLY = 3,
	// What is in the record, so that one writer goes on where another has stopped.
	JOURNAL_SECONDS_RECORDED = 4,
	JOURNAL_DROPPED_RECORDED = 5,
	JOURNAL_WORDS = 8,
};

// It does not start with the pod, so that an entry outlives that.
struct journal_key {
	u32 second;
	enum journal_flag flags;
	u64 pod;
	u64 digest;
};

// It has the names too, since their owners may be gone when it is read.
struct journal_entry {
	u32 is_whole;
	u32 reserved;
	u64 count;
	u64 last;
	struct request_event first;
	u8 pod[sizeof(((struct pod *)0)->name)];
	u8 secret[sizeof(((struct secret *)0)->name)];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, JOURNAL_MAX);
	__type(key, struct journal_key);
	__type(value, struct journal_entry);
	PINNED;
} journal SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, JOURNAL_WORDS);
	__type(key, u32);
	__type(value, u64);
	PINNED;
} journal_words SEC(".maps");

static const struct journal_entry no_entry;

INLINE u64 journal_word(u32 which)
{
	u64 *word = bpf_map_lookup_elem(&journal_words, &which);

	return word ? *word : 0;
}

GLOBAL bool journal_is_read(void)
{
	u64 watched = journal_word(JOURNAL_WATCHED_UNTIL);

	return journal_word(JOURNAL_RECORDED_UNTIL) ||
	       (watched && watched >= bpf_ktime_get_boot_ns());
}

// A digest starts from the secret's random id, so a pod cannot make one path pass for another.
INLINE u64 digest_add(u64 digest, u64 word)
{
	digest = (digest ^ word) * 0x9e3779b97f4a7c15;
	digest = (digest ^ digest >> 32) * 0x9e3779b97f4a7c15;
	return digest ^ digest >> 29;
}

INLINE u64 subject_digest(const struct subject *s, u32 reason, u32 place)
{
	u64 digest = digest_add(s->secret, (u64)s->port << 48 | (u64)place << 32 | reason);

	if (s->addr)
		digest = digest_add(digest_add(digest, load64(s->addr)), load64((u8 *)s->addr + 8));
	NO_UNROLL
	for (u32 at = 0; s->host && at < NAME_SIZE && s->host->text[at]; at += sizeof(u64))
		digest = digest_add(digest, load64(&s->host->text[at]));
	return digest;
}

// A tally has a second in its upper half, and that second's entries in its lower.
struct journal_tallies {
	u64 plain;
	u64 detailed;
};

INLINE u32 tally_of(u64 tally, u32 second)
{
	return tally >> 32 == second ? tally : 0;
}

INLINE u64 *node_tally(void)
{
	return bpf_map_lookup_elem(&journal_words, &(u32){JOURNAL_NODE_TALLY});
}

// tally_add may count two CPUs as one.
INLINE void tally_add(u64 *tally, u32 second)
{
	if (tally)
		*tally = (u64)second << 32 | (tally_of(*tally, second) + 1);
}

INLINE bool has_room_for_detail(const struct journal_tallies *of_pod, u32 second, u32 limit)
{
	const u64 *of_node = node_tally();

	if (of_node && tally_of(*of_node, second) >= JOURNAL_NODE_DETAILED)
		limit /= JOURNAL_SHARE_DIVISOR;
	return tally_of(of_pod->detailed, second) < limit;
}

// journal_make also gives an entry that another CPU has just made. Both then fill it alike.
INLINE struct journal_entry *journal_make(const struct journal_key *key)
{
	long error = -ENOMEM;

	// As in `update`, whose iterator the stack has no room for.
	NO_UNROLL
	for (u32 i = 0; i < 16 && error == -ENOMEM; i++)
		error = bpf_map_update_elem(&journal, key, &no_entry, BPF_NOEXIST);
	return bpf_map_lookup_elem(&journal, key);
}

INLINE struct journal_entry *journal_detailed(const struct journal_key *key,
					      struct journal_tallies *tallies)
{
	// This comes first, since a lookup of ever new paths misses the CPU's cache.
	if (!has_room_for_detail(tallies, key->second, JOURNAL_POD_DETAILED))
		return NULL;

	struct journal_entry *entry = bpf_map_lookup_elem(&journal, key);

	if (entry)
		return entry;
	tally_add(&tallies->detailed, key->second);
	tally_add(node_tally(), key->second);
	return journal_make(key);
}

INLINE struct journal_entry *journal_plain(const struct journal_key *key,
					   struct journal_tallies *tallies)
{
	struct journal_entry *entry = bpf_map_lookup_elem(&journal, key);

	if (entry || tally_of(tallies->plain, key->second) >= JOURNAL_POD_PLAIN)
		return entry;
	tally_add(&tallies->plain, key->second);
	return journal_make(key);
}

// journal_count says whether the entry is whole. If it is not, journal_complete must follow.
INLINE bool journal_count(struct journal_entry *entry, u64 now)
{
	entry->last = now;
	__sync_fetch_and_add(&entry->count, 1);
	return entry->is_whole;
}

// journal_complete is for an entry that has its event.
INLINE void journal_complete(struct journal_entry *entry)
{
	struct pod *pod = bpf_map_lookup_elem(&pods, &entry->first.event.pod);

	if (pod)
		bpf_probe_read_kernel(entry->pod, sizeof(entry->pod), pod->name);

	struct secret *secret = bpf_map_lookup_elem(&secrets, &entry->first.event.secret);

	if (secret)
		bpf_probe_read_kernel(entry->secret, sizeof(entry->secret), secret->name);
	ONCE(entry->is_whole) = true;
}

// journal_lose only counts an event.
INLINE void journal_lose(const struct journal_key *key, u64 now)
{
	struct journal_entry *entry = bpf_map_lookup_elem(&journal, key) ?: journal_make(key);

	if (entry && !journal_count(entry, now)) {
		entry->first.event.time = now;
		entry->first.event.pod = key->pod;
		journal_complete(entry);
	} else if (!entry && key->flags & JOURNAL_FOR_RECORD) {
		u64 *dropped = bpf_map_lookup_elem(&journal_words, &(u32){JOURNAL_DROPPED});

		if (dropped)
			__sync_fetch_and_add(dropped, 1);
	}
}

INLINE bool reason_is_for_record(u32 reason)
{
	return reason == REASON_SWAPPED || reason == REASON_MASKED ||
	       reason >= REASON_FIRST_REFUSAL;
}

// journal_begin completes a key that has its pod, and says whether anyone wants the event. While
// the record's writer is away, each pod has one entry for all that it misses.
INLINE bool journal_begin(struct journal_key *key, u32 reason, u64 now)
{
	u64 until = reason_is_for_record(reason) ? journal_word(JOURNAL_RECORDED_UNTIL) : 0;

	if (until && until < now) {
		key->second = until / NS_PER_S;
		key->flags = JOURNAL_FOR_RECORD | JOURNAL_MISSED;
		journal_lose(key, now);
		until = 0;
	}
	key->second = now / NS_PER_S;
	key->flags = until ? JOURNAL_FOR_RECORD : 0;
	return key->flags || journal_word(JOURNAL_WATCHED_UNTIL) >= now;
}

// journal_add takes a key that has its pod, and a request with its digest, or NULL.
INLINE void journal_add(struct journal_key *key, struct journal_tallies *tallies, u32 reason,
			u64 now, const struct subject *subject, const struct request_label *request,
			const u64 *request_digest)
{
	if (!journal_begin(key, reason, now))
		return;

	u64 detail = request ? *request_digest : 0;

	if (reason_is_for_record(reason) &&
	    has_room_for_detail(tallies, key->second, JOURNAL_POD_SINGLE))
		detail += now;
	key->digest = subject_digest(subject, reason, request ? request->place : 0) ^ detail;

	struct journal_entry *entry = journal_detailed(key, tallies);

	if (!entry) {
		key->digest ^= detail;
		entry = journal_plain(key, tallies);
	} else if (request && !entry->is_whole) {
		bpf_probe_read_kernel(&entry->first.request, sizeof(*request), request);
	}
	if (!entry) {
		key->flags |= JOURNAL_EXCESS;
		key->digest = 0;
		journal_lose(key, now);
	} else if (!journal_count(entry, now)) {
		event_fill(&entry->first.event, key->pod, reason, now, subject);
		entry->first.request.place = request ? request->place : 0;
		journal_complete(entry);
	}
}
