// What the probes do for connections that wait for a key: index the candidates, and save those that
// the ring would overwrite. Each new key pays for one, so no packet has to catch up.
#pragma once

#include "common/key_index.h"
#include "common/key_store.h"
#include "workspace.h"

// Per call. Both are more than calls add on average, so that they catch up.
#define INDEX_STEPS 4
#define SWEEP_STEPS 8

static const struct key_index_page empty_index_page;

// first_keystream gives the first four bytes for record 0 under the workspace's key.
GLOBAL u32 first_keystream(struct workspace *work, bool is_gcm)
{
	if (!work)
		return 0;

	const struct aes_key *key = (void *)work->key.key;
	const u32 *iv = (u32 *)work->key.iv;
	struct keystream_room *room = &work->keystream;

	if (is_gcm) {
		room->counter = (struct block){{iv[0], iv[1], iv[2], bpf_htonl(2)}};
		aes_expand(&room->aes, key, work->key.key_length);
		aes_encrypt(&room->aes, &room->counter, (void *)&room->block);
	} else {
		room->counter = (struct block){{1, iv[0], iv[1], iv[2]}};
		chacha20(key, &room->counter, &room->block);
	}
	return room->block.words[0];
}

GLOBAL int index_enter(u64 pod, u64 number, u32 keystream, bool is_wide)
{
	struct key_bucket *bucket = key_bucket_of(pod, keystream, is_wide);

	if (!bucket) {
		struct key_index_key at = key_index_page_of(pod, keystream, is_wide);

		update(&key_index, &at, &empty_index_page, BPF_NOEXIST);
		bucket = key_bucket_of(pod, keystream, is_wide);
	}
	if (!bucket)
		return 0;

	u32 place = __sync_fetch_and_add(&bucket->added, 1) % KEY_BUCKET_ENTRIES;

	bucket->entries[at_most(place, KEY_BUCKET_ENTRIES - 1)] =
	    (keystream & ~KEY_NUMBER_MASK) | (number & KEY_NUMBER_MASK);
	return 0;
}

GLOBAL int index_key(u64 pod, u64 number, bool is_wide)
{
	const struct key *slot = key_slot(pod, number);
	struct workspace *work = slot && slot->key_length ? workspace_at(workspace_take()) : NULL;

	if (!slot || !work)
		return 0;
	work->key = *slot;
	if (work->key.cipher != KEY_CIPHER_CHACHA20)
		index_enter(pod, number, first_keystream(work, true), is_wide);
	if (work->key.cipher != KEY_CIPHER_AES_GCM && work->key.key_length == 32)
		index_enter(pod, number, first_keystream(work, false), is_wide);
	workspace_free(work);
	return 0;
}

// groups_sweep goes through the groups up to `last`, and frees them. It waits at one whose hold
// goes onward. It leaves one that is held to the last of its holders.
GLOBAL int groups_sweep(u64 pod, u64 last)
{
	struct key_upkeep *upkeep = key_upkeep_of(pod);

	if (!upkeep)
		return 0;
	repeat (SWEEP_STEPS) {
		u64 group = ONCE(upkeep->groups_swept);
		s64 *holds = key_holds_of(pod, group);

		if (group > last ||
		    (holds && *holds >= HOLD_ONWARD && last - group < KEY_GROUPS_SAVED) ||
		    __sync_val_compare_and_swap(&upkeep->groups_swept, group, group + 1) != group)
			break;
		if (!key_group_is_held(pod, group))
			key_group_free(pod, group);
	}
	return 0;
}

INLINE bool group_is_needed(const struct key_upkeep *upkeep, u64 pod, u64 group)
{
	return ONCE(upkeep->groups_swept) <= group || key_group_is_held(pod, group);
}

GLOBAL int group_save(u64 pod, u64 group)
{
	struct key_upkeep *upkeep = key_upkeep_of(pod);
	u32 i;

	if (!upkeep || !group_is_needed(upkeep, pod, group))
		return 0;
	for_range (i, 0, KEY_PAGES_PER_GROUP) {
		u64 number = group * KEYS_PER_GROUP + i * KEYS_PER_PAGE;
		struct key_page_key at = key_page_of(pod, number);
		const struct key_page *page = bpf_map_lookup_elem(&keys, &at);

		if (!page)
			continue;
		at.page = number / KEYS_PER_PAGE;
		if (upkeep->pages_saved >= POD_KEY_PAGES_SAVED_MAX ||
		    !insert(&keys_saved, &at, page)) {
			count(pod, REASON_KEYS_FULL);
			break;
		}
		__sync_fetch_and_add(&upkeep->pages_saved, 1);
	}
	// Whoever freed it meanwhile has missed these pages.
	if (!group_is_needed(upkeep, pod, group))
		key_group_free(pod, group);
	return 0;
}

// keys_upkeep is called after a probe may have added a key.
GLOBAL int keys_upkeep(u64 pod)
{
	struct key_upkeep *upkeep = key_upkeep_of(pod);
	struct pod_state *state = bpf_map_lookup_elem(&pod_states, &pod);

	if (!upkeep || !state)
		return 0;

	u64 added = ONCE(state->keys_added);

	repeat (INDEX_STEPS) {
		u64 number = ONCE(upkeep->indexed);

		if (!upkeep->awaited || number + KEY_INDEX_LAG >= added)
			break;
		if (__sync_val_compare_and_swap(&upkeep->indexed, number, number + 1) == number)
			index_key(pod, number, number - upkeep->awaited_from >= KEY_INDEX_NARROW);
	}

	u64 aged = ONCE(upkeep->groups_aged);

	if (added < KEY_SAVE_AGE + (aged + 1) * KEYS_PER_GROUP)
		return 0;

	u64 group = (added - KEY_SAVE_AGE) / KEYS_PER_GROUP - 1;

	if (__sync_val_compare_and_swap(&upkeep->groups_aged, aged, group + 1) != aged)
		return 0;
	groups_sweep(pod, group);
	return group_save(pod, group);
}
