// AES encryption: FIPS 197. Columns are little-endian words.
//
// It uses tables, so its timing depends on the key and the counter. Both are the pod's own; no
// secret value passes through here.
#pragma once

#include "tables.h"
#include "text.h"

struct aes {
	u32 round_keys[60];
	u32 rounds;
	u32 reserved;
};

struct aes_key {
	u32 words[8];
};

struct block {
	u32 words[4];
} ALIGNED;

INLINE u32 aes_sub_rows(u32 a, u32 b, u32 c, u32 d)
{
	return aes_sbox[a & 0xff] | aes_sbox[b >> 8 & 0xff] << 8 | aes_sbox[c >> 16 & 0xff] << 16 |
	       (u32)aes_sbox[masked(d >> 24, 0xff)] << 24;
}

INLINE void aes_expand_words(struct aes *aes, const struct aes_key *key, const u32 nk)
{
	u32 *w = aes->round_keys, rcon = 1;

	aes->rounds = nk + 6;
	UNROLL
	for (u32 i = 0; i < nk; i++)
		w[i] = key->words[i];
	UNROLL
	for (u32 i = nk; i < 4 * (nk + 7); i++) {
		u32 t = w[i - 1];

		if (i % nk == 0) {
			t = t >> 8 | t << 24;
			t = aes_sub_rows(t, t, t, t) ^ rcon;
			rcon = (rcon << 1) ^ (rcon >> 7) * 0x11b;
		} else if (nk == 8 && i % nk == 4) {
			t = aes_sub_rows(t, t, t, t);
		}
		w[i] = ONCE(w[i - nk]) ^ t;
	}
}

GLOBAL int aes_expand(struct aes *aes, const struct aes_key *key, u32 key_length)
{
	if (!aes || !key)
		return 0;
	if (key_length == 16)
		aes_expand_words(aes, key, 4);
	else
		aes_expand_words(aes, key, 8);
	return 0;
}

// The shift and mask give the byte offset in the row's table at once.
INLINE u32 aes_column(u64 word, const u32 row)
{
	u64 offset = masked(row ? word >> (8 * row - 2) : word << 2, 0x3fc);

	return *(const u32 *)((const u8 *)aes_columns + offset + 1024 * row);
}

INLINE u32 aes_mix_rows(u32 a, u32 b, u32 c, u32 d)
{
	return aes_column(a, 0) ^ aes_column(b, 1) ^ aes_column(c, 2) ^ aes_column(d, 3);
}

// aes_encrypt works in place.
GLOBAL int aes_encrypt(const struct aes *aes, struct block *block)
{
	if (!aes || !block)
		return 0;

	const u32 *k = aes->round_keys;
	u32 a = block->words[0] ^ k[0], b = block->words[1] ^ k[1];
	u32 c = block->words[2] ^ k[2], d = block->words[3] ^ k[3];

	UNROLL
	for (u32 round = 1; round < 14; round++) {
		if (round == 10 && aes->rounds == 10)
			break;
		k += 4;

		u32 e = aes_mix_rows(a, b, c, d) ^ k[0], f = aes_mix_rows(b, c, d, a) ^ k[1];
		u32 g = aes_mix_rows(c, d, a, b) ^ k[2], h = aes_mix_rows(d, a, b, c) ^ k[3];

		a = e, b = f, c = g, d = h;
	}
	block->words[0] = aes_sub_rows(a, b, c, d) ^ k[4];
	block->words[1] = aes_sub_rows(b, c, d, a) ^ k[5];
	block->words[2] = aes_sub_rows(c, d, a, b) ^ k[6];
	block->words[3] = aes_sub_rows(d, a, b, c) ^ k[7];
	return 0;
}
