// A derivation: the last step of a TLS key schedule, as a hook saw it about to be made. Where a
// library has a key and its IV only as the results of calls, an entry probe takes the inputs.
#pragma once

#include "capture.h"

#define KEY_EXPANSION "key expansion"

enum {
	SHA256_SIZE = 32,
	SHA384_SIZE = 48,
	MASTER_SECRET_SIZE = 48,
	RANDOM_SIZE = 32,
};

// The first three are addresses in the process.
struct derivation {
	u64 secret;	   // a traffic secret, or the master secret of TLS 1.2
	u64 server_random; // 0 in TLS 1.3
	u64 client_random;
	u32 key_length;
	u32 hash_size;
};

// tls13_from_expand is for a call of HKDF-Expand, whose info says whether it makes a key.
INLINE void tls13_from_expand(struct derivation *d, u64 secret, u64 secret_length, u64 info)
{
	u8 key_length;

	if (text_at(info + 2, "\x09tls13 key") && peek(&key_length, 1, info + 1))
		*d = (struct derivation){secret, .key_length = key_length,
					 .hash_size = secret_length};
}

// key_block_key_length gives the length of the keys in a TLS 1.2 key block of an AEAD suite, or 0.
// Some versions of OpenSSL ask for room for whole IVs even where the suite has only salts.
INLINE u64 key_block_key_length(u64 length)
{
	if (length == 2 * (16 + SALT_SIZE) || length == 2 * (16 + IV_SIZE))
		return 16;
	if (length == 2 * (32 + SALT_SIZE) || length == 2 * (32 + IV_SIZE))
		return 32;
	return 0;
}

// tls12_from_prf tells the suite from the length of a key block that has no spare room.
INLINE void tls12_from_prf(struct derivation *d, u64 secret, u64 server, u64 client, u64 length)
{
	u32 hash_size = length == 2 * (32 + SALT_SIZE) ? SHA384_SIZE : SHA256_SIZE;

	*d = (struct derivation){secret, server, client, key_block_key_length(length), hash_size};
}
