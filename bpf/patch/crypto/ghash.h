// The field of GHASH: NIST SP 800-38D, section 6.3. Constant-time, since values pass through it.
#pragma once

#include "patch/base/text.h"
#include "patch/layout/cipher.h"

INLINE struct element element_load(const void *block)
{
	return (struct element){bpf_be64_to_cpu(load64(block)), bpf_be64_to_cpu(load64(block + 8))};
}

INLINE void element_store(void *block, const struct element *e)
{
	((u64 *)block)[0] = bpf_cpu_to_be64(e->high);
	((u64 *)block)[1] = bpf_cpu_to_be64(e->low);
}

INLINE void element_add(struct element *sum, struct element e)
{
	sum->high ^= e.high;
	sum->low ^= e.low;
}

// carryless_product multiplies two 32-bit polynomials with integer multiplications. Each operand is
// split into every fourth bit: at most 8 terms meet in a column, so carries stay in the gaps.
INLINE u64 carryless_product(u64 a, u64 b)
{
	const u64 m = 0x1111111111111111, n = 0x11111111;
	u64 a0 = a & n, a1 = a >> 1 & n, a2 = a >> 2 & n, a3 = a >> 3 & n, product = 0;

	UNROLL
	for (u32 i = 0; i < 4; i++) {
		u64 part = b >> i & n;

		product ^= ((a0 * part & m) | (a1 * part & m) << 1 | (a2 * part & m) << 2 |
			    (a3 * part & m) << 3)
			   << i;
	}
	return product;
}

// Karatsuba, twice over: nine products of 32 bits in place of sixteen.
#define KARATSUBA_PRODUCTS 9

// karatsuba_split packs the halves of two factors, and their sums, as the operands of three
// products.
INLINE void karatsuba_split(volatile u64 *terms, u64 a, u64 b)
{
	u64 low = a << 32 | (u32)b, high = a >> 32 << 32 | b >> 32;

	terms[0] = low;
	terms[1] = high;
	terms[2] = low ^ high;
}

INLINE struct element karatsuba_join(const volatile u64 *terms)
{
	u64 low = terms[0], high = terms[1], middle = terms[2] ^ low ^ high;

	return (struct element){high ^ middle >> 32, low ^ middle << 32};
}

// element_multiply sets x to x * y. They may be the same.
GLOBAL int element_multiply(struct element *x, const struct element *y)
{
	volatile u64 terms[KARATSUBA_PRODUCTS];

	if (!x || !y)
		return 0;
	karatsuba_split(terms, x->low, y->low);
	karatsuba_split(terms + 3, x->high, y->high);
	karatsuba_split(terms + 6, x->low ^ x->high, y->low ^ y->high);
	NO_UNROLL
	for (u32 i = 0; i < KARATSUBA_PRODUCTS; i++) {
		u64 operands = terms[i];

		terms[i] = carryless_product(operands >> 32, operands);
	}

	struct element low = karatsuba_join(terms), high = karatsuba_join(terms + 3),
		       middle = karatsuba_join(terms + 6);
	u64 z0 = low.low, z1 = low.high ^ middle.low ^ low.low ^ high.low;
	u64 z3 = high.high, z2 = high.low ^ middle.high ^ low.high ^ high.high;

	// A product of reflected operands comes out one bit short.
	z3 = z3 << 1 | z2 >> 63;
	z2 = z2 << 1 | z1 >> 63;
	z1 = z1 << 1 | z0 >> 63;
	z0 <<= 1;

	// x^128 = 1 + x + x^2 + x^7
	z1 ^= z0 << 63 ^ z0 << 62 ^ z0 << 57;
	x->low = z2 ^ z0 ^ z0 >> 1 ^ z0 >> 2 ^ z0 >> 7 ^ z1 << 63 ^ z1 << 62 ^ z1 << 57;
	x->high = z3 ^ z1 ^ z1 >> 1 ^ z1 >> 2 ^ z1 >> 7;
	return 0;
}

INLINE void ghash_init(struct ghash *ghash, struct element h)
{
	ghash->squares[0] = h;
	ghash->square_count = 1;
	ghash->reserved_cache = 0;
}

INLINE void ghash_absorb(struct ghash *ghash, struct element *sum, const void *block)
{
	element_add(sum, element_load(block));
	element_multiply(sum, &ghash->squares[0]);
}

// ghash_advance sets x to x * H^exponent, as that many blocks of zeros would.
GLOBAL int ghash_advance(struct ghash *ghash, struct element *x, u32 exponent)
{
	if (!ghash || !x)
		return 0;
	NO_UNROLL
	for (u32 i = 0; i < GHASH_SQUARES && exponent >> i; i++) {
		if (i && i >= ghash->square_count) {
			ghash->squares[i] = ghash->squares[i - 1];
			element_multiply(&ghash->squares[i], &ghash->squares[i]);
			ghash->square_count = i + 1;
		}
		if (exponent >> i & 1)
			element_multiply(x, &ghash->squares[i]);
	}
	return 0;
}
