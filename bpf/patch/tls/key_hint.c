// Asking the index which keys would give a record one of the usual starts.
#include "common/key_index.h"
#include "private.h"

GLOBAL int hints_add_from(struct connection *c, struct tls_work *w, u32 keystream, u64 added,
			  bool is_wide)
{
	const struct key_bucket *bucket = c ? key_bucket_of(c->key.pod, keystream, is_wide) : NULL;
	u32 i;

	if (!bucket || !w)
		return 0;
	for_range (i, 0, min(bucket->added, KEY_BUCKET_ENTRIES)) {
		u32 entry = bucket->entries[at_most(i, KEY_BUCKET_ENTRIES - 1)];

		if (!((entry ^ keystream) & ~KEY_NUMBER_MASK) && w->hint_count < KEY_HINTS_MAX)
			w->hints[masked(w->hint_count++, KEY_HINTS_MAX - 1)] =
			    added - ((added - entry) & KEY_NUMBER_MASK);
	}
	return 0;
}

// hints_add notes the keys, of the `added` so far, whose keystream starts so.
INLINE void hints_add(struct connection *c, struct tls_work *w, u32 keystream, u64 added)
{
	hints_add_from(c, w, keystream, added, false);
	hints_add_from(c, w, keystream, added, true);
}

// hints_find is for the first record under a key.
GLOBAL int hints_find(struct __sk_buff *skb, struct connection *c, struct tls_work *w, u64 added)
{
	u32 i;

	if (!c || !w)
		return 0;

	const struct record *r = &c->tls.record;

	w->hint_count = 0;
	if (is_reply(c) || added - c->tls.first_key <= KEY_INDEX_LAG ||
	    !stream_has(c, r->body + sizeof(u32)) ||
	    !stream_read(skb, c, &w->tcp, r->body, sizeof(u32)))
		return 0;

	u32 wire = *(u32 *)&w->wire;

	if (c->stage == STAGE_DATA) {
		for_range (i, 0, COUNT_OF(request_starts))
			hints_add(c, w,
				  wire ^ request_starts[masked(i, COUNT_OF(request_starts) - 1)],
				  added);
		return 0;
	}

	// The header of a message that fills the record.
	u32 length = record_room(r, r->body) - sizeof(u32);

	hints_add(c, w, wire ^ bpf_htonl(FINISHED << 24 | length), added);
	hints_add(c, w, wire ^ bpf_htonl(CERTIFICATE << 24 | length), added);
	return 0;
}
