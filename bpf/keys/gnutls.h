// GnuTLS.
#pragma once

#include "call.h"
#include "schedule.h"

// wrap_nettle_hkdf_expand(mac, secret, secret_length, info, info_length, out, length)
INLINE void gnutls_hkdf(const struct call *call)
{
	tls13_capture_expand(call->pod, argument(call, 1), argument(call, 2), argument(call, 3));
}

// _gnutls_prf_raw(mac, secret_length, secret, label_length, label, seed_length, seed, length, out)
INLINE void gnutls_prf(const struct call *call)
{
	if (argument(call, 1) != MASTER_SECRET_SIZE || !text_at(argument(call, 4), KEY_EXPANSION))
		return;

	u64 seed = argument(call, 6), length = argument(call, 7);

	tls12_capture(call->pod, &(struct key_expansion){
				     .master_secret = argument(call, 2),
				     .server_random = seed,
				     .client_random = seed + RANDOM_SIZE,
				     .length = length,
				     .hash_size = key_block_hash_size(length),
				 });
}
