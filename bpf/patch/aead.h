// The two AEADs of TLS behind one face: a seekable keystream, and a tag over padded blocks.
#pragma once

#include "chacha20.h"
#include "ghash.h"
#include "poly1305.h"

#define AEAD_TAG_SIZE 16

enum cipher_kind {
	CIPHER_NONE = 0,
	CIPHER_AES_128_GCM = 1,
	CIPHER_AES_256_GCM = 2,
	CIPHER_CHACHA20_POLY1305 = 3,
};

struct cipher {
	enum cipher_kind kind;
	u32 iv[3];
	struct aes aes; // for ChaCha20, the round keys start with the key itself
	struct ghash ghash;
};

// A tag being computed.
struct mac {
	struct poly1305 poly1305;
	struct element sum;
	struct chacha20_block secret; // block 0: the Poly1305 key, or counters 0 and 1 of GCM
	struct block block;	      // lengths, and at the end the tag
};

INLINE bool cipher_is_gcm(const struct cipher *cipher)
{
	return cipher->kind != CIPHER_CHACHA20_POLY1305;
}

// The log2 of the keystream bytes that one call of cipher_block gives.
INLINE u32 cipher_block_shift(const struct cipher *cipher)
{
	return cipher_is_gcm(cipher) ? 5 : 6;
}

INLINE void cipher_init(struct cipher *cipher, enum cipher_kind kind, const struct aes_key *key)
{
	cipher->kind = kind;
	cipher->ghash.square_count = 0; // H is computed for keys that get as far as a tag
	if (cipher_is_gcm(cipher))
		aes_expand(&cipher->aes, key, kind == CIPHER_AES_128_GCM ? 16 : 32);
	else
		*(struct aes_key *)cipher->aes.round_keys = *key;
}

// cipher_block writes a block of keystream, which for AES is two of the cipher's. Block 0 serves
// the tag, and the text starts at block 1. The nonce is the IV with `nonce` XORed into its last 8
// bytes.
INLINE void cipher_block(struct cipher *cipher, u64 nonce, u32 index, struct chacha20_block *out)
{
	u32 first = cipher->iv[0], second = cipher->iv[1] ^ nonce,
	    third = cipher->iv[2] ^ nonce >> 32;

	if (cipher_is_gcm(cipher)) {
		*(struct block_pair *)out =
		    (struct block_pair){{first, second, third, bpf_htonl(2 * index), first, second,
					 third, bpf_htonl(2 * index + 1)}};
		aes_encrypt(&cipher->aes, (struct block_pair *)out);
	} else {
		struct block counter = {{index, first, second, third}};

		chacha20((const struct aes_key *)cipher->aes.round_keys, &counter, out);
	}
}

GLOBAL int mac_begin(struct mac *mac, struct cipher *cipher, u64 nonce)
{
	if (!mac || !cipher)
		return 0;
	cipher_block(cipher, nonce, 0, &mac->secret);
	if (!cipher_is_gcm(cipher)) {
		poly1305_init(&mac->poly1305, (const u8 *)&mac->secret);
		return 0;
	}
	if (!cipher->ghash.square_count) {
		struct block_pair *zeros = (void *)&mac->secret.words[8];

		*zeros = (struct block_pair){};
		aes_encrypt(&cipher->aes, zeros);
		ghash_init(&cipher->ghash, element_load(zeros));
	}
	mac->sum = (struct element){};
	return 0;
}

INLINE void mac_absorb_block(struct mac *mac, struct cipher *cipher, const void *block)
{
	if (cipher_is_gcm(cipher))
		ghash_absorb(&cipher->ghash, &mac->sum, block);
	else
		poly1305_absorb(&mac->poly1305, block);
}

// mac_absorb pads the run with zeros to whole blocks, so only the last of a text may be short.
GLOBAL int mac_absorb(struct mac *mac, struct cipher *cipher, struct run *run, u32 length)
{
	u32 i;

	if (!mac || !cipher || !run)
		return 0;
	__builtin_memset(&run->bytes[at_most(length, RUN_MAX)], 0, sizeof(struct block));
	for_range (i, 0, (length + 15) / 16)
		mac_absorb_block(mac, cipher, run_at(run, 16 * i));
	return 0;
}

// mac_finish leaves the tag in mac->block.
GLOBAL int mac_finish(struct mac *mac, struct cipher *cipher, u64 aad_length, u64 text_length)
{
	if (!mac || !cipher)
		return 0;

	u64 *lengths = (u64 *)&mac->block;
	bool gcm = cipher_is_gcm(cipher);

	lengths[0] = gcm ? bpf_cpu_to_be64(8 * aad_length) : aad_length;
	lengths[1] = gcm ? bpf_cpu_to_be64(8 * text_length) : text_length;
	mac_absorb_block(mac, cipher, lengths);
	if (!gcm)
		return poly1305_finish(&mac->poly1305, &mac->block);
	element_add(&mac->sum, element_load(&mac->secret.words[4]));
	element_store(&mac->block, &mac->sum);
	return 0;
}
