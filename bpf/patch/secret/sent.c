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

INLINE void sent_cancel(const struct connection *c, u32 stream)
{
	struct reply *reply = reply_of(c);

	if (reply)
		reply->sent.cancelled[stream_place(stream)] = stream;
}

_Static_assert(PAGE_PATTERNS * sizeof(struct pattern) <= sizeof(struct page), "they fit");

// The pages of the stream have numbers of 32 bits.
#define patterns_key(reply, page)                                                \
	(&(struct page_key){(reply)->connection.key.pod, (reply)->connection.id, \
			    1ULL << 32 | (page)})

INLINE u32 pattern_page(u32 place)
{
	return (place - PATTERNS_AT_HAND) / PAGE_PATTERNS;
}

INLINE struct pattern *pattern_at(struct reply *reply, u32 number)
{
	u32 place = number % PATTERNS_MAX;

	if (likely(place < PATTERNS_AT_HAND))
		return &reply->sent.patterns[masked(place, PATTERNS_AT_HAND - 1)];

	struct pattern *page =
	    bpf_map_lookup_elem(&pages, patterns_key(reply, pattern_page(place)));

	return page ? &page[at_most((place - PATTERNS_AT_HAND) % PAGE_PATTERNS, PAGE_PATTERNS - 1)]
		    : NULL;
}

INLINE void patterns_forget(struct reply *reply)
{
	u32 i;

	if (unlikely(reply->sent.pattern_count >= PATTERNS_AT_HAND))
		for_range (i, 0, pattern_page(PATTERNS_MAX - 1) + 1)
			if (!bpf_map_delete_elem(&pages, patterns_key(reply, i)))
				pages_charge(&reply->connection, -1);
}

static const struct page no_patterns;

// patterns_make_room is for the next pattern.
INLINE bool patterns_make_room(struct reply *reply)
{
	struct connection *c = &reply->connection;

	if (likely(pattern_at(reply, reply->sent.pattern_count)))
		return true;
	if (pages_used(c) >= 2 * POD_PAGES_MAX ||
	    !insert(&pages, patterns_key(reply, pattern_page(reply->sent.pattern_count)),
		    &no_patterns)) {
		reply->response.is_unread = true;
		return false;
	}
	pages_charge(c, 1);
	return true;
}

// patterns_want says whether to add a secret's value, or Basic credentials of that hash. One in the
// older half of the ring is added again, so that it lasts until its response has come.
GLOBAL bool patterns_want(struct reply *reply, u64 secret, u64 hash)
{
	u32 i;

	if (!reply)
		return false;
	for_range (i, 0, min(reply->sent.pattern_count, PATTERNS_MAX / 2)) {
		const struct pattern *p = pattern_at(reply, reply->sent.pattern_count - 1 - i);

		if (p && p->secret == secret && (secret || p->hash == hash))
			return false;
	}
	return patterns_make_room(reply);
}

// patterns_add takes no swap for Basic credentials.
GLOBAL int patterns_add(struct reply *reply, const struct match *swap, u64 hash, u32 length,
			u32 bound)
{
	struct pattern *p = reply ? pattern_at(reply, reply->sent.pattern_count) : NULL;

	if (!p)
		return 0;

	struct requests_sent *sent = &reply->sent;

	*p =
	    (struct pattern){hash, 1, swap ? swap->tag : 0, swap ? swap->secret : 0, length, bound};
	sent->has_unbounded |= !bound;
	if (length > sent->longest)
		sent->longest = length;
	repeat (length)
		p->weight *= PATTERN_BASE;
	// Another CPU may be searching, and must not see the count before the pattern.
	__sync_lock_test_and_set(&sent->pattern_count, sent->pattern_count + 1);
	return 0;
}

GLOBAL int sent_value(struct connection *c, const struct match *swap)
{
	struct reply *reply = c && swap ? reply_of(c) : NULL;
	const struct secret *secret = reply ? bpf_map_lookup_elem(&secrets, &swap->secret) : NULL;

	if (!secret || !(secret->places & PLACE_RESPONSE) || !patterns_want(reply, swap->secret, 0))
		return 0;

	u64 hash = unknown_zero;
	u32 length = min(secret->length, VALUE_SIZE_MAX) - secret->shortfall,
	    bound = WORD_BOUND + unknown_zero, i, j;

	reply->sent.places |= secret->places;
	for_range (i, 0, (length + VALUE_CHUNK_SIZE - 1) / VALUE_CHUNK_SIZE) {
		const struct value_chunk *chunk =
		    bpf_map_lookup_elem(&values, &(struct value_key){swap->secret, i});

		if (!chunk)
			return 0;
		for_range (j, 0, min(length - i * VALUE_CHUNK_SIZE, VALUE_CHUNK_SIZE)) {
			u8 byte = chunk->value[masked(j, VALUE_CHUNK_SIZE - 1)];

			hash = hash * PATTERN_BASE + byte;
			if (byte < WORD_BOUND)
				bound = 0;
		}
	}
	return patterns_add(reply, swap, hash, length, bound);
}

GLOBAL int sent_basic(struct connection *c, struct secret_work *w, u32 start, u32 digits)
{
	struct reply *reply = c && w ? reply_of(c) : NULL;
	u32 wanted = unknown_zero, i;

	if (!reply)
		return 0;
	for_range (i, 0, w->swap_count) {
		const struct secret *secret =
		    bpf_map_lookup_elem(&secrets, &w->swaps[masked(i, FIELD_SWAPS_MAX - 1)].secret);

		wanted |= secret ? secret->places & PLACE_RESPONSE : 0;
	}

	u64 hash = hash_extend(unknown_zero, &w->plain, start, digits);

	return wanted && patterns_want(reply, 0, hash)
		   ? patterns_add(reply, NULL, hash, digits, WORD_BOUND)
		   : 0;
}
