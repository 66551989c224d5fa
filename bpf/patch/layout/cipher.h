// A connection's key, made ready for use.
#pragma once

#include "common/aes.h"

// A block read as a big-endian number, so the top bit of `high` is the coefficient of x^0.
struct element {
	u64 high, low;
};

#define GHASH_SQUARES 11 // enough for the 1,042 blocks of the longest record

// The hash key H, and those of its powers that have been needed.
struct ghash {
	struct element squares[GHASH_SQUARES]; // H^(2^i)
	u64 reserved[2];
	u32 reserved_cache; // which of H's powers layout 1 has in that space, or 0
	u32 square_count;
};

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
