// Carrying out an edit: overwriting plaintext as the cursor passes it.
//
// The server reads the edit's bytes whatever the pod sends in their place. If what it sends is not
// the placeholder that was expected, the connection is reset before the edit is complete.
#pragma once

#include "seal.h"

// An edit counts as this many pages against its pod's quota.
#define EDIT_PAGES 16

// The edits that go on in a later packet.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PAGES_MAX / EDIT_PAGES);
	__type(key, struct page_key);
	__type(value, struct edit_bytes);
	PINNED;
} edits SEC(".maps");

INLINE struct page_key edit_key(const struct connection *c)
{
	return (struct page_key){c->key.pod, c->id};
}

INLINE bool edit_save(struct connection *c, struct work *w)
{
	struct page_key key = edit_key(c);

	if (!c->edit.length || c->edit.saved)
		return true;
	if (!insert(&edits, &key, &w->edit))
		return false;
	pages_charge(c, EDIT_PAGES);
	c->edit.saved = true;
	return true;
}

INLINE bool edit_restore(struct connection *c, struct work *w)
{
	if (!c->edit.length)
		return true;

	struct page_key key = edit_key(c);
	struct edit_bytes *saved = bpf_map_lookup_elem(&edits, &key);

	soil(w, c->edit.length);
	return saved && !copy(&w->edit, saved, c->edit.length, TEXT_MAX);
}

GLOBAL int edit_end(struct connection *c)
{
	if (!c)
		return 0;
	if (c->edit.saved) {
		struct page_key key = edit_key(c);
		struct edit_bytes *saved = bpf_map_lookup_elem(&edits, &key);

		if (saved)
			wipe(saved, c->edit.length, TEXT_MAX);
		bpf_map_delete_elem(&edits, &key);
		pages_charge(c, -EDIT_PAGES);
	}
	c->edit = (struct edit){};
	return 0;
}

INLINE bool edit_is_due(const struct connection *c)
{
	return c->edit.length && c->plaintext.position >= c->edit.start;
}

// edit_apply patches up to RUN_MAX bytes at the cursor, which the caller then moves.
GLOBAL int edit_apply(struct __sk_buff *skb, struct connection *c, struct work *w, u32 length)
{
	if (!c || !w)
		return STEP_FAIL;

	struct edit *edit = &c->edit;
	u32 seq = c->stream.cursor, offset = seq - c->tls.record.body, i;

	if (!record_decrypt(skb, c, w, &c->tls.record, range(seq, length)))
		return STEP_FAIL;
	for_range (i, edit->known > edit->done ? edit->known - edit->done : 0, length)
		edit->checksum = checksum_add(edit->checksum, *run_at(&w->clear, i));

	// The change lies in its run as it does in the record's blocks, with zeros around it.
	__builtin_memset(&w->change, 0, sizeof(struct block));
	for_range (i, 0, (length + 7) / 8) {
		u64 change = load64(run_at(&w->clear, 8 * i)) ^
			     load64(text_at(&w->edit, edit->done + 8 * i));

		*(u64 *)run_at(&w->wire, 8 * i) ^= change;
		*(u64 *)(run_at(&w->change, 8 * i) + offset % 16) = change;
	}
	__builtin_memset(&w->change.bytes[masked(offset % 16 + length, 2 * RUN_MAX - 1)], 0,
			 sizeof(struct block));
	seal_add_change(c, w, offset / 16, (offset % 16 + length + 15) / 16);
	if (!stream_patch(c, w, seq, length))
		return STEP_FAIL;

	edit->done += length;
	if (edit->done < edit->length)
		return STEP_ON;
	if (edit->checksum != edit->expected)
		return fail(w, REASON_PLACEHOLDER_ALTERED);
	edit_end(c);
	return STEP_ON;
}
