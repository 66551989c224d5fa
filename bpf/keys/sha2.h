// SHA-256 and SHA-384 (FIPS 180-4), for the short messages of a key schedule.
#pragma once

#include "derivation.h"
#include "sha2_constants.h"

enum {
	SHA2_MESSAGE_MAX = 128,
	SHA2_PADDING_MAX = 144,
};

// SHA-256 keeps its words in the lower halves, and ignores the upper.
struct sha2_state {
	u64 h[8];
};

// Of the eight working variables a round makes only a and e anew: the others are theirs from the
// three rounds before. BPF has too few registers for them all, so they stay where they were made.
struct sha2_round {
	u64 a, e, w;
};

struct sha2 {
	struct sha2_state state;
	struct sha2_round rounds[3 + 80 + 1];
	u8 message[SHA2_MESSAGE_MAX + SHA2_PADDING_MAX];
	u32 size; // of the digest, which chooses the function
};

// BPF has no rotation. A 32-bit word that is written twice needs only one shift for it.
#define ROTR(x, n)                                                 \
	(typeof(x))(sizeof(x) == 4 ? ((u64)(x) << 32 | (x)) >> (n) \
				   : (u64)(x) >> (n) | (u64)(x) << (64 - (n)))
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

// The two compression functions differ only in word size, rounds and rotations. What is volatile is
// so that the compiler keeps no copy of it on the stack.
#define DEFINE_COMPRESS(name, SHA, word, from_big_endian, count)                              \
	GLOBAL int name(struct sha2 *s, u32 offset)                                           \
	{                                                                                     \
		if (!s)                                                                       \
			return 0;                                                             \
                                                                                              \
		const word *block = (word *)&s->message[at_most(offset, SHA2_MESSAGE_MAX)];   \
		volatile struct sha2_round *first = &s->rounds[3], *end = first + count, *r;  \
		volatile u64 *H = s->state.h;                                                 \
		const u64 *k = sha2_k;                                                        \
                                                                                              \
		for (s32 t = 0; t < 16; t++)                                                  \
			first[t].w = from_big_endian(block[t]);                               \
		for (r = first + 16; r != end; r++) {                                         \
			word w2 = r[-2].w, w15 = r[-15].w;                                    \
                                                                                              \
			r->w = SIGMA(SMALL, w2, SHA##_SMALL1) + r[-7].w +                     \
			       SIGMA(SMALL, w15, SHA##_SMALL0) + r[-16].w;                    \
		}                                                                             \
		for (s32 i = 0; i < 4; i++)                                                   \
			first[-i].a = H[i], first[-i].e = H[4 + i];                           \
                                                                                              \
		word a = first->a, e = first->e;                                              \
                                                                                              \
		for (r = first; r != end; r++) {                                              \
			word g = r[-2].e, t1 = r[-3].e + SIGMA(BIG, e, SHA##_BIG1) +          \
					       (g ^ (e & (r[-1].e ^ g))) +                    \
					       (*k++ >> (64 - sizeof(word) * 8)) + r->w;      \
                                                                                              \
			r[1].e = e = r[-3].a + t1;                                            \
                                                                                              \
			word b = r[-1].a;                                                     \
                                                                                              \
			r[1].a = a =                                                          \
			    t1 + (b ^ ((a ^ b) & (b ^ r[-2].a))) + SIGMA(BIG, a, SHA##_BIG0); \
		}                                                                             \
		for (s32 i = 0; i < 4; i++)                                                   \
			H[i] += end[-i].a, H[4 + i] += end[-i].e;                             \
		return 0;                                                                     \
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
