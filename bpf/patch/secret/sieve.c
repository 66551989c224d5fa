// Passing over a long body that has none of the pod's tags.
//
// This is only a shortcut. It looks up four bytes in every five, which each tag covers once, and
// leaves to secret/placeholder.c whatever has a part of one.
#include "private.h"

#define SIEVE_STEP (TAG_SIZE - sizeof(u32) + 1)
#define SIEVE_STRIDE (16 * SIEVE_STEP)

INLINE u8 *sieve_slot(struct sieve *sieve, u32 part)
{
	return &sieve->has_part[part * 0x9e3779b1 >> (32 - SIEVE_BITS)];
}

INLINE bool sieve_make(const struct connection *c, struct sieve *sieve)
{
	struct pod *pod = bpf_map_lookup_elem(&pods, &c->key.pod);
	u32 i;

	if (!pod)
		return false;
	if (sieve->pod == c->key.pod && sieve->generation == pod->generation)
		return true;
	sieve->pod = 0;
	sieve->generation = ONCE(pod->generation);
	wipe(sieve->has_part, sizeof(sieve->has_part), sizeof(sieve->has_part));
	for_range (i, 0, pod->tag_count) {
		UNROLL
		for (u32 at = 0; at < SIEVE_STEP; at++)
			*sieve_slot(sieve, pod->tags[masked(i, POD_SECRETS_MAX - 1)] >> 8 * at) =
			    true;
	}
	// The memory of an entry that has been replaced meanwhile may be another pod's.
	if (bpf_map_lookup_elem(&pods, &c->key.pod) != pod ||
	    ONCE(pod->generation) != sieve->generation)
		return false;
	sieve->pod = c->key.pod;
	return true;
}

INLINE u32 sieve_pass(struct connection *c, struct secret_work *w, u32 from, u32 to)
{
	u32 strides = (to - from - TAG_SIZE) / SIEVE_STRIDE, i;

	if (!takes(SHORTCUT_SIEVE) || !sieve_make(c, &w->sieve))
		return from;
	for_range (i, 0, strides) {
		u32 at = from + i * SIEVE_STRIDE, end = at + SIEVE_STRIDE + TAG_SIZE - 1,
		    has_part = 0;
		const u8 *bytes = text_at(&w->ahead.text, at);

		UNROLL
		for (u32 j = SIEVE_STEP - 1; j < SIEVE_STRIDE; j += SIEVE_STEP) {
			has_part |= *sieve_slot(&w->sieve, *(const u32 *)(bytes + j));
			barrier_var(has_part);
		}
		if (unlikely(has_part) && placeholder_find(c, &w->ahead.text, at, end, false) < end)
			return at;
	}
	return from + strides * SIEVE_STRIDE;
}
