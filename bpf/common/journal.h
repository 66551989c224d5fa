// The journal: the last few seconds' events, for the audit record and for watchers.
//
// Equal events of one second share an entry, which counts them. Readers poll the map and take
// nothing out, so each sees everything and none is woken. They delete entries once those are old.
#pragma once

#include "event.h"
#include "pod.h"
#include "reason.h"
#include "secret.h"
#include "word.h"

// A pod's first entries of a second have a method and a path, and a few more do without. Past
// those, one entry counts what is lost. The node's limit leaves room for every pod's few.
enum journal_limit {
	JOURNAL_MAX = 32768,
	JOURNAL_POD_DETAILED = 200,
	JOURNAL_POD_ENTRIES = 232,
	JOURNAL_NODE_ENTRIES = 3072,
	JOURNAL_POD_FEW = 4,
};

enum journal_flag {
	JOURNAL_FOR_RECORD = 1 << 0, // it stays until it is in the record
	JOURNAL_FOR_WATCHERS = 1 << 1,
	JOURNAL_LOST = 1 << 2, // it has only a pod, a count and times
};

// Times are on CLOCK_BOOTTIME. Readers keep moving theirs, so that entries end once they are gone.
enum journal_word {
	JOURNAL_WATCHED_UNTIL = 0,
	JOURNAL_RECORDED_UNTIL = 1, // 0 if no record is kept
	JOURNAL_DROPPED = 2,	    // events of the record that found no entry
	JOURNAL_DROPPED_RECORDED = 3,
	JOURNAL_NODE_TALLY = 4,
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
	u32 is_recorded; // set by Go, once the programs are done with it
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
INLINE u32 tally_of(u64 tally, u32 second)
{
	return tally >> 32 == second ? tally : 0;
}

// journal_has_room counts an entry, if the pod has made fewer than `limit` in this second. Two CPUs
// may count as one.
INLINE bool journal_has_room(u64 *pod_tally, u32 second, u32 limit)
{
	u64 *node_tally = bpf_map_lookup_elem(&journal_words, &(u32){JOURNAL_NODE_TALLY});

	if (!node_tally)
		return false;

	u32 of_pod = tally_of(*pod_tally, second), of_node = tally_of(*node_tally, second);

	if (of_node >= JOURNAL_NODE_ENTRIES)
		limit = limit == JOURNAL_POD_ENTRIES ? JOURNAL_POD_FEW : JOURNAL_POD_FEW / 2;
	if (of_pod >= limit)
		return false;
	*pod_tally = (u64)second << 32 | (of_pod + 1);
	*node_tally = (u64)second << 32 | (of_node + 1);
	return true;
}

// journal_make also gives an entry that another CPU has just made. Both then fill it alike.
INLINE struct journal_entry *journal_make(const struct journal_key *key)
{
	long error = -ENOMEM;

	// As in `update`, whose iterator the stack has no room for.
	NO_UNROLL
	for (u32 i = 0; i < 64 && error == -ENOMEM; i++)
		error = bpf_map_update_elem(&journal, key, &no_entry, BPF_NOEXIST);
	return bpf_map_lookup_elem(&journal, key);
}

// journal_name completes an entry that has its event.
INLINE void journal_name(struct journal_entry *entry)
{
	struct pod *pod = bpf_map_lookup_elem(&pods, &entry->first.event.pod);

	if (pod)
		bpf_probe_read_kernel(entry->pod, sizeof(entry->pod), pod->name);

	struct secret *secret = bpf_map_lookup_elem(&secrets, &entry->first.event.secret);

	if (secret)
		bpf_probe_read_kernel(entry->secret, sizeof(entry->secret), secret->name);
	ONCE(entry->is_whole) = true;
}

INLINE void journal_count(struct journal_entry *entry, u64 now)
{
	entry->last = now;
	__sync_fetch_and_add(&entry->count, 1);
}

// journal_lose counts an event as lost, under the key's second.
GLOBAL int journal_lose(struct journal_key *key, u64 now)
{
	if (!key)
		return 0;
	key->flags |= JOURNAL_LOST;
	key->digest = 0;

	struct journal_entry *entry = bpf_map_lookup_elem(&journal, key) ?: journal_make(key);

	if (entry) {
		journal_count(entry, now);
		if (entry->is_whole)
			return 0;
		entry->first.event.time = now;
		entry->first.event.pod = key->pod;
		journal_name(entry);
	} else if (key->flags & JOURNAL_FOR_RECORD) {
		u64 *dropped = bpf_map_lookup_elem(&journal_words, &(u32){JOURNAL_DROPPED});

		if (dropped)
			__sync_fetch_and_add(dropped, 1);
	}
	return 0;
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
		key->flags = JOURNAL_FOR_RECORD;
		journal_lose(key, now);
	}
	key->second = now / NS_PER_S;
	key->flags = JOURNAL_FOR_WATCHERS | (until >= now ? JOURNAL_FOR_RECORD : 0);
	return until >= now || journal_word(JOURNAL_WATCHED_UNTIL) >= now;
}

// journal_add takes a request with its digest, or NULL.
INLINE void journal_add(u64 pod, u64 *tally, u32 reason, u64 now, const struct subject *subject,
			const struct request_label *request, u64 request_digest)
{
	struct journal_key key = {.pod = pod};

	if (!journal_begin(&key, reason, now))
		return;

	u64 digest = subject_digest(subject, reason, request ? request->place : 0);
	struct journal_entry *entry = NULL;

	if (request) {
		key.digest = digest_add(digest, request_digest);
		entry = bpf_map_lookup_elem(&journal, &key);
		if (!entry && journal_has_room(tally, key.second, JOURNAL_POD_DETAILED))
			entry = journal_make(&key);
		if (entry && !entry->is_whole)
			bpf_probe_read_kernel(&entry->first.request, sizeof(*request), request);
	}
	if (!entry) {
		key.digest = digest;
		entry = bpf_map_lookup_elem(&journal, &key);
		if (!entry && journal_has_room(tally, key.second, JOURNAL_POD_ENTRIES))
			entry = journal_make(&key);
	}
	if (!entry) {
		journal_lose(&key, now);
		return;
	}
	journal_count(entry, now);
	if (entry->is_whole)
		return;
	event_fill(&entry->first.event, pod, reason, now, subject);
	entry->first.request.place = request ? request->place : 0;
	journal_name(entry);
}
