// The inputs of a derivation in OpenSSL 3 and later: a list of named parameters.
#pragma once

#include "memory.h"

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
	OSSL_PARAMS_AT_ONCE = 3,
	OSSL_SEEDS = 3, // the label and the two randoms
	OSSL_KEY_LABEL_SIZE = sizeof("key") - 1,
	OSSL_TRAFFIC_LABEL_SIZE = sizeof("s hs traffic") - 1,
};

struct ossl_bytes {
	u64 data;
	u64 size;
};

struct ossl_kdf_inputs {
	struct ossl_bytes digest;
	struct ossl_bytes secret;
	struct ossl_bytes label;
	u64 seeds[OSSL_SEEDS];
	u32 seed_count;
	bool only_label; // take for the label whatever has one of the sizes above, and read no name
};

INLINE void ossl_param_note(struct ossl_kdf_inputs *in, const struct ossl_param *param)
{
	struct ossl_bytes bytes = {param->data, param->size};
	u32 name;

	if (in->only_label) {
		if (bytes.size == OSSL_KEY_LABEL_SIZE || bytes.size == OSSL_TRAFFIC_LABEL_SIZE)
			in->label = bytes;
		return;
	}
	// The first four bytes tell apart the names that libssl passes.
	if (!bytes.size || !peek(&name, sizeof(name), param->name))
		return;
	if (name == *(const u32 *)"digest")
		in->digest = bytes;
	else if (name == *(const u32 *)"key" || name == *(const u32 *)"secret")
		in->secret = bytes;
	else if (name == *(const u32 *)"label")
		in->label = bytes;
	else if (name == *(const u32 *)"seed" && in->seed_count < OSSL_SEEDS)
		in->seeds[at_most(in->seed_count++, OSSL_SEEDS - 1)] = bytes.data;
}

// ossl_params_note keeps the inputs among the next few parameters, and tells whether to go on. Each
// read of the process costs, so it reads on past the end of the list, which is on a stack.
GLOBAL bool ossl_params_note(struct ossl_kdf_inputs *in, u64 at)
{
	struct ossl_param params[OSSL_PARAMS_AT_ONCE];

	if (!in || !peek(params, sizeof(params), at))
		return false;
	for (u32 i = 0; i < OSSL_PARAMS_AT_ONCE; i++) {
		if (!params[i].name)
			return false;
		ossl_param_note(in, &params[i]);
	}
	return !in->only_label || !in->label.size;
}

INLINE void ossl_inputs_read(struct ossl_kdf_inputs *in, u64 list, bool only_label)
{
	in->only_label = only_label;
	for (u32 i = 0; i < OSSL_PARAMS_MAX; i += OSSL_PARAMS_AT_ONCE)
		if (!ossl_params_note(in, list + i * sizeof(struct ossl_param)))
			break;
}
