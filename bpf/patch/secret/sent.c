// Telling a connection's reply what has been sent.
#include "private.h"

GLOBAL int sent_request(struct connection *c, bool is_head)
{
	struct reply *reply = c ? reply_of(c) : NULL;

	if (!reply)
		return 0;

	struct requests_sent *sent = &reply->sent;
	u32 bit = sent->requests % 64;

	sent->heads = (sent->heads & ~(1ULL << bit)) | (u64)is_head << bit;
	sent->requests++;
	return 0;
}

// patterns_have says whether a secret's value is among the patterns, or Basic credentials of that
// hash.
GLOBAL bool patterns_have(struct reply *reply, u64 secret, u64 hash)
{
	u32 i;

	if (!reply)
		return false;
	for_range (i, 0, min(reply->sent.pattern_count, PATTERNS_MAX)) {
		const struct pattern *p = &reply->sent.patterns[masked(i, PATTERNS_MAX - 1)];

		if (p->secret == secret && (secret || p->hash == hash))
			return true;
	}
	return false;
}

// patterns_add takes no swap for Basic credentials.
GLOBAL int patterns_add(struct reply *reply, const struct match *swap, u64 hash, u32 length,
			u32 bound)
{
	u64 weight = 1 + unknown_zero;

	if (!reply)
		return 0;
	repeat (length)
		weight *= PATTERN_BASE;

	struct requests_sent *sent = &reply->sent;

	sent->patterns[masked(sent->pattern_count, PATTERNS_MAX - 1)] = (struct pattern){
	    hash, weight, swap ? swap->tag : 0, swap ? swap->secret : 0, length, bound};
	sent->pattern_count++;
	if (length > sent->longest)
		sent->longest = length;
	return 0;
}

GLOBAL bool sent_value(struct connection *c, const struct match *swap)
{
	struct reply *reply = c && swap ? reply_of(c) : NULL;

	if (!reply)
		return false;
	if (patterns_have(reply, swap->secret, 0))
		return true;

	const struct secret *secret = bpf_map_lookup_elem(&secrets, &swap->secret);
	u64 hash = unknown_zero;
	u32 length = swap->length - swap->shortfall, bound = WORD_BOUND + unknown_zero, i, j;

	if (!secret || !(secret->places & PLACE_RESPONSE))
		return false;
	for_range (i, 0, (length + VALUE_CHUNK_SIZE - 1) / VALUE_CHUNK_SIZE) {
		const struct value_chunk *chunk =
		    bpf_map_lookup_elem(&values, &(struct value_key){swap->secret, i});

		if (!chunk)
			return false;
		for_range (j, 0, min(length - i * VALUE_CHUNK_SIZE, VALUE_CHUNK_SIZE)) {
			u8 byte = chunk->value[masked(j, VALUE_CHUNK_SIZE - 1)];

			hash = hash * PATTERN_BASE + byte;
			if (byte < WORD_BOUND)
				bound = 0;
		}
	}
	reply->sent.places |= secret->places;
	patterns_add(reply, swap, hash, length, bound);
	return true;
}

GLOBAL int sent_basic(struct connection *c, struct secret_work *w, u32 start, u32 digits)
{
	struct reply *reply = c && w ? reply_of(c) : NULL;
	u32 wanted = unknown_zero, i;

	if (!reply)
		return 0;
	for_range (i, 0, w->swap_count)
		wanted |= sent_value(c, &w->swaps[masked(i, FIELD_SWAPS_MAX - 1)]);

	u64 hash = hash_extend(unknown_zero, &w->plain, start, digits);

	if (wanted && !patterns_have(reply, 0, hash))
		patterns_add(reply, NULL, hash, digits, WORD_BOUND);
	return 0;
}
