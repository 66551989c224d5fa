// The TCP connections that a pod has opened to trusted servers.
//
// Each pod has its own slots, filled from the first and never deleted while the pod lives: the
// memory of a deleted entry could go to another pod while a CPU still writes to it.
#pragma once

#include "backlog.h"
#include "common/pod.h"
#include "message.h"

#define STREAMS_PER_POD 64
#define STREAM_CLAIM_TRIES 4
#define STREAM_FRAME_SIZE (LENGTH_PREFIX_SIZE + MESSAGE_SIZE)
#define STREAM_STEP 2048 // the most that is copied at once

struct stream_key {
	u64 pod;
	u64 slot;
};

struct dns_stream {
	u64 endpoints; // a fingerprint; 0 in a free slot
	u64 used;      // CLOCK_BOOTTIME
	u32 syn;       // the sequence number of the pod's SYN
	u32 syn_data;  // how many bytes came with it
	u32 busy;      // 1 while a CPU works on the fields below

	u32 next;     // the server's next sequence number
	u64 accepted; // equal to endpoints once the server has answered the SYN
	u32 received; // of the current frame, including what did not fit
	struct backlog backlog;
	u8 frame[STREAM_FRAME_SIZE + STREAM_STEP];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, STREAMS_PER_POD * 256);
	__type(key, struct stream_key);
	__type(value, struct dns_stream);
	PINNED;
} dns_streams SEC(".maps");

static const struct dns_stream empty_stream;

INLINE struct dns_stream *stream_at(u64 pod, u64 slot)
{
	struct stream_key key = {pod, slot};

	return bpf_map_lookup_elem(&dns_streams, &key);
}

// stream_find gives the slot that has these endpoints, or STREAMS_PER_POD.
GLOBAL u32 stream_find(u64 pod, u64 endpoints)
{
	for (u32 slot = 0; slot < STREAMS_PER_POD; slot++) {
		struct dns_stream *stream = stream_at(pod, slot);

		if (!stream)
			break;
		if (stream->endpoints == endpoints)
			return slot;
	}
	return STREAMS_PER_POD;
}

// stream_victim gives a free slot, or a new one, or else the one that has gone longest unused.
GLOBAL u32 stream_victim(u64 pod)
{
	u64 oldest = ~0ULL;
	u32 victim = 0, slot;

	for_range (slot, 0, STREAMS_PER_POD) {
		struct stream_key key = {pod, slot};
		struct dns_stream *stream = bpf_map_lookup_elem(&dns_streams, &key);

		if (!stream)
			bpf_map_update_elem(&dns_streams, &key, &empty_stream, BPF_NOEXIST);
		if (!stream || !stream->endpoints)
			return slot;
		if (stream->used < oldest) {
			oldest = stream->used;
			victim = slot;
		}
	}
	return victim;
}

INLINE void stream_close(struct dns_stream *stream, u64 endpoints)
{
	__sync_val_compare_and_swap(&stream->endpoints, endpoints, 0);
}

GLOBAL bool stream_open(u64 pod, u64 endpoints, u32 syn, u32 syn_data)
{
	struct dns_stream *stream = stream_at(pod, stream_find(pod, endpoints));

	if (stream && stream->syn == syn)
		return true;
	if (stream)
		stream_close(stream, endpoints);

	repeat (STREAM_CLAIM_TRIES) {
		stream = stream_at(pod, stream_victim(pod));
		if (!stream)
			return false;

		u64 old = ONCE(stream->endpoints);

		stream->used = bpf_ktime_get_boot_ns();
		if (__sync_val_compare_and_swap(&stream->endpoints, old, endpoints) != old)
			continue;
		stream->accepted = 0;
		stream->syn = syn;
		stream->syn_data = syn_data;
		backlog_begin(&stream->backlog, syn + 1);
		return true;
	}
	return false;
}
