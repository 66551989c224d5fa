// Noticing a connection that leads back into its own pod, which would then get its patched bytes.
//
// Addresses and ports may be translated on the way, so it is known by its first sequence number.
// `replies` sees its SYN come in by a veth. A hook for the other interfaces would cost every
// packet, so there `fence_out` sees the pod's answer. A SYN cookie passes no hook, and `track` sees
// the pod accept it, which the pod can put off for as long as it likes.
#include "tcp.h"

// In Linux 6 a SYN cookie holds for a segment that starts this far off, and the socket then counts
// from there.
#define COOKIE_SLACK 3

INLINE void hairpin_mark(void *map, u64 pod, u32 first)
{
	struct connection_key *key = bpf_map_lookup_elem(map, &(struct syn_key){pod, first});
	struct connection *c = key ? bpf_map_lookup_elem(&connections, key) : NULL;

	if (c)
		c->stream.routed_back = true;
}

INLINE void hairpin_syn_received(u64 pod, u32 seq)
{
	hairpin_mark(&syns, pod, seq + 1);
}

INLINE void hairpin_answered(u64 pod, u32 ack)
{
	hairpin_mark(&unanswered, pod, ack);
}

INLINE void hairpin_accepted(u64 pod, u32 first)
{
	u32 i;

	for_range (i, 0, 2 * COOKIE_SLACK + 1)
		hairpin_mark(&unanswered, pod, first + i - COOKIE_SLACK);
}

INLINE enum step hairpin_syn_sent(struct connection *c, u32 first)
{
	struct syn_key key = {c->key.pod, first};

	bpf_map_update_elem(&syns, &key, &c->key, BPF_ANY);
	if (c->stage != STAGE_SYN || update(&unanswered, &key, &c->key, BPF_NOEXIST))
		return STEP_ON;
	return bpf_map_lookup_elem(&unanswered, &key) ? STEP_MORE : STEP_FAIL;
}

GLOBAL int hairpin_forget(struct connection *c)
{
	if (!c)
		return 0;

	struct syn_key key = {c->key.pod, c->stream.first};
	struct connection_key *listed = bpf_map_lookup_elem(&unanswered, &key);

	if (listed && connection_is(c, listed))
		bpf_map_delete_elem(&unanswered, &key);
	return 0;
}
