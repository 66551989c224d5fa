// GnuTLS.
#pragma once

#include "call.h"
#include "derivation.h"

// wrap_nettle_hkdf_expand(mac, secret, secret_length, info, info_length, out, length)
INLINE void gnutls_hkdf(const struct call *call, struct derivation *d)
{
	tls13_from_expand(d, argument(call, 1), argument(call, 2), argument(call, 3));
}

// _gnutls_prf_raw(mac, secret_length, secret, label_length, label, seed_length, seed, length, out)
INLINE void gnutls_prf(const struct call *call, struct derivation *d)
{
	if (argument(call, 1) != MASTER_SECRET_SIZE || !text_at(argument(call, 4), KEY_EXPANSION))
		return;

	u64 seed = argument(call, 6);

	tls12_from_prf(d, argument(call, 2), seed, seed + RANDOM_SIZE, argument(call, 7));
}
