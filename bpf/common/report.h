// Counters and events: how an operator learns what the programs decided.
#pragma once

#include "allow.h"
#include "pod.h"
#include "reason.h"

// Holds no byte of a value or a key.
struct event {
	u64 time; // CLOCK_BOOTTIME
	u64 pod;
	u64 secret; // 0 when none is concerned
	u32 reason;
	u16 port;
	u16 reserved;
	struct addr addr;
	struct name host;
};

// An event about a request, which is told from others by its size. Its path is as the pod sent it,
// and without the query.
struct request_event {
	struct event event;
	struct method method;
	u32 path_length; // of which only the start may fit
	u32 reserved;
	u8 path[256];
};

// What the kernel records about a pod. Go creates it zeroed before the pod, and never updates it.
struct pod_state {
	u64 keys_added;
	s64 connections;
	s64 pages;
	u64 reserved_too[2];
	s64 copies;
	u64 reserved[10];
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

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 19);
	PINNED;
} events SEC(".maps");

// Events are sent until this time on CLOCK_BOOTTIME. A watcher keeps moving it, so that they cost
// nothing once it is gone.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, u64);
	PINNED;
} watch_until SEC(".maps");

// What a report is about. Fields that do not apply are zero.
struct subject {
	u64 secret;
	const struct addr *addr;
	const struct name *host;
	u16 port;
};

INLINE struct pod_state *count_at(u64 pod, u32 reason, u64 now)
{
	struct pod_state *state = bpf_map_lookup_elem(&pod_states, &pod);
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
	count_at(pod, reason, bpf_ktime_get_boot_ns());
}

INLINE void event_fill(struct event *event, u64 pod, u32 reason, u64 now, const struct subject *s)
{
	event->time = now;
	event->pod = pod;
	event->secret = s->secret;
	event->reason = reason;
	event->port = s->port;
	event->reserved = 0;
	event->addr = s->addr ? *s->addr : (struct addr){};
	// A failed read fills with zeros, which is what a NULL host should give.
	bpf_probe_read_kernel(&event->host, sizeof(event->host), s->host);
}

INLINE bool is_watched(u64 now)
{
	u32 zero = 0;
	u64 *until = bpf_map_lookup_elem(&watch_until, &zero);

	return until && *until >= now;
}

// last_event gives where an event of that reason is remembered, or NULL.
INLINE struct event *last_event(u64 pod, struct pod_state *state, u32 reason)
{
	if (!state)
		return NULL;
	if (reason != REASON_MASKED)
		return reason >= REASON_FIRST_REFUSAL ? &state->last_refusal : NULL;
	// Any event will do to make the entry, which is then filled.
	bpf_map_update_elem(&maskings, &pod, &state->last_refusal, BPF_NOEXIST);
	return bpf_map_lookup_elem(&maskings, &pod);
}

// report counts, remembers a refusal or a masking for `explain`, and tells a watcher.
INLINE void report(u64 pod, enum reason reason, const struct subject *subject)
{
	u64 now = bpf_ktime_get_boot_ns();
	struct event *last = last_event(pod, count_at(pod, reason, now), reason);

	if (last)
		event_fill(last, pod, reason, now, subject);
	if (!is_watched(now))
		return;

	struct event *event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
	if (!event)
		return;
	event_fill(event, pod, reason, now, subject);
	bpf_ringbuf_submit(event, 0);
}

// report_request is `report` with an event that has its method and path already.
INLINE void report_request(u64 pod, enum reason reason, const struct subject *subject,
			   struct request_event *event)
{
	u64 now = bpf_ktime_get_boot_ns();
	struct pod_state *state = count_at(pod, reason, now);

	event_fill(&event->event, pod, reason, now, subject);
	if (state && (u32)reason >= REASON_FIRST_REFUSAL) {
		bpf_map_update_elem(&refused_requests, &(struct pod_key){pod}, event, BPF_ANY);
		event_fill(&state->last_refusal, pod, reason, now, subject);
	}
	if (is_watched(now))
		bpf_ringbuf_output(&events, event, sizeof(*event), 0);
}
