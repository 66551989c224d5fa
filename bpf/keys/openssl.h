// OpenSSL 3 and later, whose libssl derives every key through EVP_KDF_derive.
#pragma once

#include "call.h"
#include "derivation.h"

// OSSL_PARAM, which is public and the same in every version.
struct ossl_param {
	u64 name;
	u32 type;
	u64 data;
	u64 size;
	u64 returned_size;
};

enum {
	OSSL_PARAMS_MAX = 12,
	OSSL_SEEDS = 3, // the label and the two randoms
};

struct ossl_bytes {
	u64 data;
	u64 size;
};

struct ossl_kdf_inputs {
	struct ossl_bytes digest;
	struct ossl_bytes secret;
	struct ossl_bytes label;
	struct ossl_bytes seeds[OSSL_SEEDS];
	u64 seed_count;
};

// ossl_param_note keeps a parameter if it is one of the inputs. It fails at the end of the list.
GLOBAL bool ossl_param_note(struct ossl_kdf_inputs *in, u64 at)
{
	struct ossl_param param;
	u32 name;

	// The first four bytes tell apart the names that libssl passes.
	if (!in || !peek(&param, sizeof(param), at) || !param.name ||
	    !peek(&name, sizeof(name), param.name))
		return false;

	struct ossl_bytes bytes = {param.data, param.size};

	if (name == *(const u32 *)"digest")
		in->digest = bytes;
	else if (name == *(const u32 *)"key" || name == *(const u32 *)"secret")
		in->secret = bytes;
	else if (name == *(const u32 *)"label")
		in->label = bytes;
	else if (name == *(const u32 *)"seed" && bytes.size && in->seed_count < OSSL_SEEDS)
		in->seeds[at_most(in->seed_count++, OSSL_SEEDS - 1)] = bytes;
	return true;
}

// EVP_KDF_derive(ctx, out, length, params), or a provider's function behind it.
GLOBAL int openssl_kdf(const struct call *call, struct derivation *d)
{
	struct ossl_kdf_inputs in = {};

	if (!call || !d)
		return 0;

	u64 length = argument(call, 2);

	if (!key_lengths_fit(length, IV_SIZE) && !key_block_key_length(length))
		return 0;
	for (u32 i = 0; i < OSSL_PARAMS_MAX; i++)
		if (!ossl_param_note(&in, argument(call, 3) + i * sizeof(struct ossl_param)))
			break;

	if (in.label.size == 3 && text_at(in.label.data, "key")) {
		*d = (struct derivation){in.secret.data, .key_length = length,
					 .hash_size = in.secret.size};
	} else if (in.seed_count == OSSL_SEEDS && in.secret.size == MASTER_SECRET_SIZE &&
		   text_at(in.seeds[0].data, KEY_EXPANSION)) {
		tls12_from_prf(d, in.secret.data, in.seeds[1].data, in.seeds[2].data, length);
		if (text_at(in.digest.data + in.digest.size - 3, "384"))
			d->hash_size = SHA384_SIZE;
	}
	return 0;
}
