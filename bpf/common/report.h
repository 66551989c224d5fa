// Counters and events: how an operator learns what the programs decided.
#pragma once

#include "journal.h"

// What the kernel records about a pod. Go creates it zeroed before the pod, and never updates it.
struct pod_state {
	u64 keys_added;
	s64 connections;
	s64 pages;
	u64 reserved_too[2];
	s64 copies;
	u64 reserved[8];
	struct journal_tallies tallies;
	u64 counts[REASONS_MAX];
	u64 last_counted[REASONS_MAX]; // CLOCK_BOOTTIME
	struct event last_refusal;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PODS_MAX);
	__type(key, u64);
	__type(value, struct pod_state);
	PINNED;
} pod_states SEC(".maps");

struct pod_key {
	u64 pod;
};

// The last request of each pod that a secret's rules refused.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PODS_MAX);
	__type(key, struct pod_key);
	__type(value, struct request_event);
	PINNED;
} refused_requests SEC(".maps");

// The last value that came back to each pod, and was masked.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PODS_MAX);
	__type(key, struct pod_key);
	__type(value, struct event);
	PINNED;
} maskings SEC(".maps");

// Totals for the node, which outlive its pods.
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, REASONS_MAX);
	__type(key, u32);
	__type(value, u64);
	PINNED;
} counters SEC(".maps");

INLINE struct pod_state *count_at(const u64 *pod, u32 reason, u64 now)
{
	struct pod_state *state = bpf_map_lookup_elem(&pod_states, pod);
	u64 *total = bpf_map_lookup_elem(&counters, &reason);

	if (total)
		__sync_fetch_and_add(total, 1);
	if (state) {
		u64 i = at_most(reason, REASONS_MAX - 1);

		__sync_fetch_and_add(&state->counts[i], 1);
		state->last_counted[i] = now;
	}
	return state;
}

// count is for what is too frequent or too plain to be an event.
INLINE void count(u64 pod, enum reason reason)
{
	count_at(&pod, reason, bpf_ktime_get_boot_ns());
}

// last_event gives where an event of that reason is remembered, or NULL.
INLINE struct event *last_event(const u64 *pod, struct pod_state *state, u32 reason)
{
	if (!state)
		return NULL;
	if (reason != REASON_MASKED)
		return reason >= REASON_FIRST_REFUSAL ? &state->last_refusal : NULL;
	// Any event will do to make the entry, which is then filled.
	bpf_map_update_elem(&maskings, pod, &state->last_refusal, BPF_NOEXIST);
	return bpf_map_lookup_elem(&maskings, pod);
}

INLINE bool reason_is_of_request(enum reason reason)
{
	return reason == REASON_REQUEST_NOT_ALLOWED || reason == REASON_REQUEST_AMBIGUOUS;
}

// remember counts an event, and keeps a refusal or a masking for `explain`.
INLINE struct pod_state *remember(const u64 *pod, enum reason reason, u64 now,
				  const struct subject *subject)
{
	struct pod_state *state = count_at(pod, reason, now);
	struct event *last = last_event(pod, state, reason);

	if (last)
		event_fill(last, *pod, reason, now, subject);
	return state;
}

// report remembers an event, and adds it to the journal.
INLINE void report(u64 pod, enum reason reason, const struct subject *subject)
{
	u64 now = bpf_ktime_get_boot_ns();
	struct journal_key key = {.pod = pod};
	struct pod_state *state = remember(&key.pod, reason, now, subject);

	if (state)
		journal_add(&key, &state->tallies, reason, now, subject, NULL, NULL);
}
