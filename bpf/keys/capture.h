// Capturing a key that the process has finished.
#pragma once

#include "common/key.h"
#include "memory.h"

enum {
	SALT_SIZE = 4,
	IV_SIZE = 12,
};

INLINE bool key_lengths_fit(u64 key_length, u64 iv_length)
{
	return (key_length == 16 || key_length == 32) &&
	       (iv_length == SALT_SIZE || iv_length == IV_SIZE);
}

// Where a finished key and its IV lie in the process.
struct key_place {
	u64 key;
	u64 key_length;
	u64 iv;
	u64 iv_length;
};

// key_capture adds the key at a place, if its lengths are those of a traffic key.
GLOBAL bool key_capture(u64 pod, const struct key_place *at, enum key_cipher cipher)
{
	if (!at || !key_lengths_fit(at->key_length, at->iv_length))
		return false;

	struct key key = {
	    .key_length = at->key_length, .iv_length = at->iv_length, .cipher = cipher};

	if (fetch(pod, key.key, at_most(at->key_length, sizeof(key.key)), at->key) &&
	    fetch(pod, key.iv, at_most(at->iv_length, sizeof(key.iv)), at->iv))
		key_add(pod, &key);
	wipe(&key);
	return true;
}
