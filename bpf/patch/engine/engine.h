// The engine: it takes each segment of a followed connection through the layers, and decides what
// leaves.
#pragma once

#include "patch/response/response.h"
#include "patch/tunnel/tunnel.h"

// An entry for each CPU, set at load time: a per-CPU map's values cannot be this large. tcx
// programs are not preempted, so an entry has one user at a time.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, struct response_work);
} work_areas SEC(".maps");

INLINE struct response_work *work_area(void)
{
	u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&work_areas, &cpu);
}

// entry.c

// connection_delete deletes an entry that is closing. It fails while another CPU holds the lock,
// and that one calls it again when it lets go.
GLOBAL bool connection_delete(struct connection_key *key);

// segment.c

// engine_segment gives the verdict on the segment in the work area.
INLINE int engine_segment(struct __sk_buff *skb, struct connection *c, struct request_work *w,
			  u64 generation);

// connection_prefetch is for the parts that any segment needs.
INLINE void connection_prefetch(const struct connection *c);

// download.c

// download_pass is for a server's segment on the client's connection. It says whether that may go
// on.
INLINE bool download_pass(struct __sk_buff *skb, struct connection *c, struct response_work *w);

INLINE bool download_ignores_ack(const struct connection *c, u32 ack);

// reply_entry.c

// reply_note_ack is for each segment that the pod sends.
INLINE void reply_note_ack(const struct connection *c, const struct tcphdr *tcp);

// reply_segment.c

// reply_learn puts into the work area what a reply's reader needs to know of its connection.
INLINE void reply_learn(const struct connection *c, struct response_work *w);

// reply_segment gives the verdict on the server's segment in the work area.
INLINE int reply_segment(struct __sk_buff *skb, struct response_work *w);

// upload.c

// upload_may_be keeps requests, and whatever else is small, from being looked up twice.
INLINE bool upload_may_be(const struct request_work *w);

// upload_pass is for a segment whose key has a guess at the pod. It says whether that may go on.
GLOBAL bool upload_pass(struct __sk_buff *skb, struct request_work *w);
