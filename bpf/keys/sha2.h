// SHA-256 and SHA-384 (FIPS 180-4), for the short messages of a key schedule.
#pragma once

#include "derivation.h"
#include "sha2_constants.h"

enum {
	SHA2_MESSAGE_MAX = 128,
	SHA2_PADDING_MAX = 144,
};

// SHA-256 keeps its words in the lower halves.
struct sha2_state {
	u64 h[8];
};

struct sha2 {
	struct sha2_state state;
	u64 w[80];
	u8 message[SHA2_MESSAGE_MAX + SHA2_PADDING_MAX];
	u32 size; // of the digest, which chooses the function
};

#define ROTR(x, n) ((x) >> (n) | (x) << (sizeof(x) * 8 - (n)))
#define BIG_SIGMA(x, a, b, c) (ROTR(x, a) ^ ROTR(x, b) ^ ROTR(x, c))
#define SMALL_SIGMA(x, a, b, c) (ROTR(x, a) ^ ROTR(x, b) ^ (x) >> (c))
#define SIGMA(kind, x, ...) kind##_SIGMA(x, __VA_ARGS__)

#define SHA256_BIG0 2, 13, 22
#define SHA256_BIG1 6, 11, 25
#define SHA256_SMALL0 7, 18, 3
#define SHA256_SMALL1 17, 19, 10
#define SHA512_BIG0 28, 34, 39
#define SHA512_BIG1 14, 18, 41
#define SHA512_SMALL0 1, 8, 7
#define SHA512_SMALL1 19, 61, 6

// The two compression functions differ only in word size, rounds and rotations. H is volatile so
// that the compiler keeps no copy of it on the stack.
#define DEFINE_COMPRESS(name, SHA, word, from_big_endian, rounds)                                 \
	GLOBAL int name(struct sha2 *s, u32 offset)                                               \
	{                                                                                         \
		if (!s)                                                                           \
			return 0;                                                                 \
                                                                                                  \
		const word *block = (word *)&s->message[at_most(offset, SHA2_MESSAGE_MAX)];       \
		word *w = (word *)s->w;                                                           \
		volatile u64 *H = s->state.h;                                                     \
                                                                                                  \
		for (u32 t = 0; t < 16; t++)                                                      \
			w[t] = from_big_endian(block[t]);                                         \
		for (u32 t = 16; t < rounds; t++)                                                 \
			w[t] = SIGMA(SMALL, w[t - 2], SHA##_SMALL1) + w[t - 7] +                  \
			       SIGMA(SMALL, w[t - 15], SHA##_SMALL0) + w[t - 16];                 \
                                                                                                  \
		word a = H[0], b = H[1], c = H[2], d = H[3], e = H[4], f = H[5], g = H[6],        \
		     h = H[7];                                                                    \
                                                                                                  \
		for (u32 t = 0; t < rounds; t++) {                                                \
			word k = sha2_k[t] >> (64 - sizeof(word) * 8);                            \
			word t1 = h + SIGMA(BIG, e, SHA##_BIG1) + (g ^ (e & (f ^ g))) + k + w[t]; \
			word t2 = SIGMA(BIG, a, SHA##_BIG0) + ((a & b) | (c & (a | b)));          \
                                                                                                  \
			h = g, g = f, f = e, e = d + t1, d = c, c = b, b = a, a = t1 + t2;        \
		}                                                                                 \
		H[0] += a, H[1] += b, H[2] += c, H[3] += d, H[4] += e, H[5] += f, H[6] += g,      \
		    H[7] += h;                                                                    \
		return 0;                                                                         \
	}

DEFINE_COMPRESS(sha256_compress, SHA256, u32, bpf_ntohl, 64)
DEFINE_COMPRESS(sha512_compress, SHA512, u64, bpf_be64_to_cpu, 80)

INLINE bool sha2_is_384(const struct sha2 *s)
{
	return s->size == SHA384_SIZE;
}

INLINE void sha2_compress(struct sha2 *s, u32 offset)
{
	if (sha2_is_384(s))
		sha512_compress(s, offset);
	else
		sha256_compress(s, offset);
}

// sha2_start hashes the first block of the message, as the first block of the input.
INLINE void sha2_start(struct sha2 *s)
{
	s->state = *(const struct sha2_state *)(sha2_is_384(s) ? sha384_initial : sha256_initial);
	sha2_compress(s, 0);
}

// sha2_finish hashes the message as what follows the first block, and puts the digest in its place.
GLOBAL int sha2_finish(struct sha2 *s, u32 length)
{
	if (!s)
		return 0;

	u32 block = sha2_is_384(s) ? 128 : 64;
	u32 end = (length + 1 + block / 8 + block - 1) & -block;
	u64 *padding = (u64 *)&s->message[at_most(length, SHA2_MESSAGE_MAX)];

	__builtin_memset(padding, 0, SHA2_PADDING_MAX);
	*(u8 *)padding = 0x80;
	*(u32 *)&s->message[at_most(end - 4, 2 * SHA2_MESSAGE_MAX)] =
	    bpf_htonl((block + length) * 8);
	for (u32 i = 0; i < 3 && i * block < end; i++)
		sha2_compress(s, i * block);

	if (sha2_is_384(s))
		for (u32 i = 0; i < SHA384_SIZE / 8; i++)
			((u64 *)s->message)[i] = bpf_cpu_to_be64(s->state.h[i]);
	else
		for (u32 i = 0; i < SHA256_SIZE / 4; i++)
			((u32 *)s->message)[i] = bpf_htonl(s->state.h[i]);
	return 0;
}
