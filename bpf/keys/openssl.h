// OpenSSL 3 and later, whose libssl derives every key through EVP_KDF_derive. No other function of
// libcrypto sees the IV of TLS 1.3, but those that run for each record.
#pragma once

#include "call.h"
#include "derivation.h"
#include "openssl_params.h"

enum {
	SERVER_SECRETS_MAX = 1024,
};

// Marks the threads whose last derivation made a server's handshake secret. Threads share places:
// one that loses its mark only captures a key too many.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SERVER_SECRETS_MAX);
	__type(key, u32);
	__type(value, u32);
} server_secrets SEC(".maps");

// openssl_tls13 leaves out the key of a server's handshake, which nothing reads. libssl makes it
// right after the secret that it is from.
INLINE void openssl_tls13(struct derivation *d, struct ossl_kdf_inputs *in, u64 length, u64 params)
{
	u32 thread = bpf_get_current_pid_tgid(), place = thread % SERVER_SECRETS_MAX;
	u32 *mark = bpf_map_lookup_elem(&server_secrets, &place);

	if (!mark)
		return;

	bool follows_server_secret = *mark == thread;

	ossl_inputs_read(in, params, true);
	*mark = in->label.size == OSSL_TRAFFIC_LABEL_SIZE && text_at(in->label.data, "s hs")
		    ? thread
		    : 0;
	if (follows_server_secret || in->label.size != OSSL_KEY_LABEL_SIZE ||
	    !text_at(in->label.data, "key"))
		return;
	ossl_inputs_read(in, params, false);
	*d = (struct derivation){in->secret.data, .key_length = length,
				 .hash_size = in->secret.size};
}

INLINE void openssl_tls12(struct derivation *d, struct ossl_kdf_inputs *in, u64 length, u64 params)
{
	ossl_inputs_read(in, params, false);
	if (in->seed_count != OSSL_SEEDS || in->secret.size != MASTER_SECRET_SIZE ||
	    !text_at(in->seeds[0], KEY_EXPANSION))
		return;
	tls12_from_prf(d, in->secret.data, in->seeds[1], in->seeds[2], length);
	if (text_at(in->digest.data + in->digest.size - 3, "384"))
		d->hash_size = SHA384_SIZE;
}

// EVP_KDF_derive(ctx, out, length, params), or a provider's function behind it.
GLOBAL int openssl_kdf(const struct call *call, struct derivation *d)
{
	struct ossl_kdf_inputs in = {};

	if (!call || !d)
		return 0;

	u64 length = argument(call, 2), params = argument(call, 3);

	if (key_lengths_fit(length, IV_SIZE) || length == SHA384_SIZE)
		openssl_tls13(d, &in, length, params);
	else if (key_block_key_length(length))
		openssl_tls12(d, &in, length, params);
	return 0;
}
