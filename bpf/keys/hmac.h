// HMAC (RFC 2104), with a key no longer than a digest of SHA-384.
#pragma once

#include "sha2.h"

// Padded with zeros.
struct digest {
	u8 bytes[SHA384_SIZE];
} ALIGNED;

struct hmac {
	struct sha2 hash;
	struct sha2_state inner;
	struct sha2_state outer;
};

INLINE struct sha2_state *hmac_pad(struct sha2 *hash, const struct digest *key, u64 pad)
{
	u64 *block = (u64 *)hash->message;

	for (u32 i = 0; i < SHA2_MESSAGE_MAX / 8; i++)
		block[i] = pad;
	for (u32 i = 0; i < sizeof(*key) / 8; i++)
		block[i] ^= ((const u64 *)key)[i];
	sha2_start(hash);
	return &hash->state;
}

// hmac_init sets the key, and chooses the hash by the size of its digest.
GLOBAL int hmac_init(struct hmac *mac, const struct digest *key, u32 size)
{
	if (!mac || !key)
		return 0;
	mac->hash.size = size;
	mac->inner = *hmac_pad(&mac->hash, key, 0x3636363636363636);
	mac->outer = *hmac_pad(&mac->hash, key, 0x5c5c5c5c5c5c5c5c);
	return 0;
}

// hmac_sign replaces the first length bytes of the hash's message with their MAC.
GLOBAL int hmac_sign(struct hmac *mac, u32 length)
{
	if (!mac)
		return 0;
	mac->hash.state = mac->inner;
	sha2_finish(&mac->hash, length);
	mac->hash.state = mac->outer;
	sha2_finish(&mac->hash, mac->hash.size);
	return 0;
}
