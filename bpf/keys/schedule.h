// Makes a derivation again, to get its key and IV.
#pragma once

#include "workspace.h"

struct inputs {
	struct digest secret;
	u8 randoms[2 * RANDOM_SIZE]; // the server's, then the client's
};

// expand_label is HKDF-Expand-Label (RFC 8446, 7.1) with no context, for at most one digest. The
// literal is the HkdfLabel after its length, then HKDF's counter.
#define expand_label(mac, literal, length)                                \
	({                                                                \
		u8 *info = (mac)->hash.message;                           \
		info[0] = 0;                                              \
		info[1] = length;                                         \
		__builtin_memcpy(&info[2], literal, sizeof(literal) - 1); \
		hmac_sign(mac, 2 + sizeof(literal) - 1);                  \
		(u64 *)info;                                              \
	})

// tls13_keys makes the key and IV of a traffic secret (RFC 8446, 7.3).
INLINE void tls13_keys(struct workspace *work, u64 key_length)
{
	struct key *key = &work->key;

	bpf_probe_read_kernel(key->key, key_length,
			      expand_label(&work->mac, "\x09tls13 key\0\1", key_length));
	__builtin_memcpy(key->iv, expand_label(&work->mac, "\x08tls13 iv\0\1", IV_SIZE), IV_SIZE);
	key->iv_length = IV_SIZE;
}

// key_block_make is P_hash (RFC 5246, 5). The digest that starts the IVs holds both of them.
INLINE void key_block_make(struct workspace *work, u64 key_length)
{
	struct digest *message = (struct digest *)work->mac.hash.message;
	u64 size = at_most(work->mac.hash.size, SHA384_SIZE);

	__builtin_memcpy(message, work->seed, sizeof(work->seed));
	for (u32 i = 0; i < 3 && i * size <= 2 * key_length; i++) {
		hmac_sign(&work->mac, i ? size : sizeof(work->seed));
		work->a = *message;
		bpf_probe_read_kernel(&message->bytes[size], sizeof(work->seed), work->seed);
		hmac_sign(&work->mac, size + sizeof(work->seed));
		*(struct digest *)&work->key_block[at_most(i * size, 2 * SHA384_SIZE)] = *message;
		*message = work->a;
	}
}

enum side {
	SIDE_CLIENT,
	SIDE_SERVER,
};

// key_block_take sets the workspace's key to a side's write key and IV (RFC 5246, 6.3).
GLOBAL int key_block_take(struct workspace *work, enum side side)
{
	if (!work)
		return 0;

	struct key *key = &work->key;
	u64 key_length = at_most(key->key_length, sizeof(key->key));
	u64 iv_length = key->cipher == KEY_CIPHER_CHACHA20 ? IV_SIZE : SALT_SIZE;
	const u8 *secret = work->key_block, *iv = secret + 2 * key_length;

	if (side == SIDE_SERVER) {
		secret += key_length;
		iv += iv_length;
	}
	key->iv_length = iv_length;
	bpf_probe_read_kernel(key->key, key_length, secret);
	bpf_probe_read_kernel(key->iv, iv_length, iv);
	return 0;
}

// derive_key leaves the key, in TLS 1.2 the client's, in a workspace whose MAC and seed are set.
GLOBAL int derive_key(struct workspace *work, const struct derivation *d)
{
	if (!work || !d)
		return 0;

	u64 key_length = at_most(d->key_length, sizeof(work->key.key));
	// No suite pairs AES-256 with SHA-256.
	bool is_chacha20 = key_length == 32 && d->hash_size == SHA256_SIZE;

	work->key.key_length = key_length;
	work->key.cipher = is_chacha20 ? KEY_CIPHER_CHACHA20 : KEY_CIPHER_AES_GCM;
	if (d->server_random) {
		key_block_make(work, key_length);
		key_block_take(work, SIDE_CLIENT);
	} else {
		tls13_keys(work, key_length);
	}
	return 0;
}

INLINE bool inputs_fetch(u64 pod, struct inputs *in, const struct derivation *d)
{
	if (!d->server_random)
		return fetch(pod, &in->secret, at_most(d->hash_size, SHA384_SIZE), d->secret);
	return fetch(pod, &in->secret, MASTER_SECRET_SIZE, d->secret) &&
	       fetch(pod, in->randoms, RANDOM_SIZE, d->server_random) &&
	       fetch(pod, in->randoms + RANDOM_SIZE, RANDOM_SIZE, d->client_random);
}

// derive_start puts the inputs in a workspace, and gives its index. It returns before the
// derivation goes on, since the stack has no room for both.
GLOBAL u32 derive_start(u64 pod, const struct derivation *d)
{
	u32 index = WORKSPACES_MAX;
	struct inputs in = {};

	if (d && inputs_fetch(pod, &in, d)) {
		index = workspace_take();

		struct workspace *work = workspace_at(index);

		if (work) {
			__builtin_memcpy(work->seed, KEY_EXPANSION, KEY_EXPANSION_LENGTH);
			bpf_probe_read_kernel(&work->seed[KEY_EXPANSION_LENGTH], sizeof(in.randoms),
					      in.randoms);
			hmac_init(&work->mac, &in.secret, d->hash_size);
		} else {
			count(pod, REASON_KEYS_FULL);
		}
	}
	wipe(&in);
	return index;
}

// derived_key_add has a frame of its own, since the probe's lies under every chain of calls.
GLOBAL int derived_key_add(u64 pod, const struct workspace *work)
{
	if (work)
		key_add(pod, &work->key);
	return 0;
}

// derive adds the keys of a derivation, if its lengths are those of a suite.
INLINE void derive(u64 pod, const struct derivation *d)
{
	if ((d->hash_size != SHA256_SIZE && d->hash_size != SHA384_SIZE) ||
	    !key_lengths_fit(d->key_length, IV_SIZE))
		return;

	struct workspace *work = workspace_at(derive_start(pod, d));

	if (!work)
		return;
	derive_key(work, d);
	derived_key_add(pod, work);
	if (d->server_random) {
		key_block_take(work, SIDE_SERVER);
		derived_key_add(pod, work);
	}
	workspace_free(work);
}
