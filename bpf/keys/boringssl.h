// BoringSSL and AWS-LC. Link-time optimisation may fold either function into its neighbour, so each
// hook takes both forms.
#pragma once

#include "call.h"
#include "derivation.h"

// HKDF_expand(out, length, hash, secret, secret_length, info, info_length), or
// CRYPTO_tls13_hkdf_expand_label, which has the bare label in the place of the info.
INLINE void boringssl_hkdf(const struct call *call, struct derivation *d)
{
	u64 length = argument(call, 1), secret = argument(call, 3);

	if (!key_lengths_fit(length, IV_SIZE))
		return;
	if (argument(call, 6) != 3)
		tls13_from_expand(d, secret, argument(call, 4), argument(call, 5));
	else if (text_at(argument(call, 5), "key"))
		*d = (struct derivation){secret, .key_length = length,
					 .hash_size = argument(call, 4)};
}

// CRYPTO_tls1_prf(hash, out, length, secret, secret_length, label, label_length, seed1,
// seed1_length, seed2, seed2_length), or tls1_P_hash, which starts (out, length, hash).
INLINE void boringssl_prf(const struct call *call, struct derivation *d)
{
	if (argument(call, 4) != MASTER_SECRET_SIZE || !text_at(argument(call, 5), KEY_EXPANSION))
		return;

	u64 length = min(argument(call, 1), argument(call, 2)), seed = argument(call, 7);
	u64 client = argument(call, 8) == RANDOM_SIZE ? argument(call, 9) : seed + RANDOM_SIZE;

	tls12_from_prf(d, argument(call, 3), seed, client, length);
}
