// Makes a derivation again, to get its key and IV.
#pragma once

#include "hmac.h"

#define KEY_EXPANSION_LENGTH (sizeof(KEY_EXPANSION) - 1)

struct inputs {
	struct digest secret;
	u8 randoms[2 * RANDOM_SIZE]; // the server's, then the client's
};

// Too large for the stack. A probe can be preempted, so it is the thread's and not the CPU's.
// It is held only between reads of the process's memory, which a pod could make last.
struct workspace {
	struct hmac mac;
	u8 seed[KEY_EXPANSION_LENGTH + 2 * RANDOM_SIZE] ALIGNED;
	struct digest a; // A(i) of P_hash
	u8 key_block[3 * SHA384_SIZE];
	struct key key;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, u64);
	__type(value, struct workspace);
} workspaces SEC(".maps");

static const struct workspace empty_workspace;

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

// tls12_keys makes the client's write key and IV with P_hash (RFC 5246, 5 and 6.3).
INLINE void tls12_keys(struct workspace *work, u64 key_length)
{
	struct digest *message = (struct digest *)work->mac.hash.message;
	struct key *key = &work->key;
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
	key->iv_length = key->cipher == KEY_CIPHER_CHACHA20 ? IV_SIZE : SALT_SIZE;
	bpf_probe_read_kernel(key->key, key_length, work->key_block);
	bpf_probe_read_kernel(key->iv, at_most(key->iv_length, IV_SIZE),
			      &work->key_block[2 * key_length]);
}

// derive_key leaves the key in a workspace whose MAC and seed are set.
GLOBAL int derive_key(struct workspace *work, const struct derivation *d)
{
	if (!work || !d)
		return 0;

	u64 key_length = at_most(d->key_length, sizeof(work->key.key));
	// No suite pairs AES-256 with SHA-256.
	bool is_chacha20 = key_length == 32 && d->hash_size == SHA256_SIZE;

	work->key.key_length = key_length;
	work->key.cipher = is_chacha20 ? KEY_CIPHER_CHACHA20 : KEY_CIPHER_AES_GCM;
	if (d->server_random)
		tls12_keys(work, key_length);
	else
		tls13_keys(work, key_length);
	return 0;
}

// derive_start takes the thread's workspace, and puts the inputs in it. It returns before the
// derivation goes on, since the stack has no room for both.
GLOBAL bool derive_start(u64 pod, const struct derivation *d)
{
	u64 thread = bpf_get_current_pid_tgid();
	struct workspace *work = NULL;
	struct inputs in = {};

	if (!d)
		return false;

	bool is_tls12 = d->server_random;

	if (fetch(pod, &in.secret,
		  at_most(is_tls12 ? MASTER_SECRET_SIZE : d->hash_size, SHA384_SIZE), d->secret) &&
	    (!is_tls12 || (fetch(pod, in.randoms, RANDOM_SIZE, d->server_random) &&
			   fetch(pod, in.randoms + RANDOM_SIZE, RANDOM_SIZE, d->client_random)))) {
		bpf_map_update_elem(&workspaces, &thread, &empty_workspace, BPF_ANY);
		work = bpf_map_lookup_elem(&workspaces, &thread);
		if (!work)
			count(pod, REASON_KEYS_FULL);
	}
	if (work) {
		__builtin_memcpy(work->seed, KEY_EXPANSION, KEY_EXPANSION_LENGTH);
		bpf_probe_read_kernel(&work->seed[KEY_EXPANSION_LENGTH], sizeof(in.randoms),
				      in.randoms);
		hmac_init(&work->mac, &in.secret, d->hash_size);
	}
	wipe(&in);
	return work != NULL;
}

// derive adds the key of a derivation, if its lengths are those of a suite.
INLINE void derive(u64 pod, const struct derivation *d)
{
	if ((d->hash_size != SHA256_SIZE && d->hash_size != SHA384_SIZE) ||
	    !key_lengths_fit(d->key_length, IV_SIZE) || !derive_start(pod, d))
		return;

	u64 thread = bpf_get_current_pid_tgid();
	struct workspace *work = bpf_map_lookup_elem(&workspaces, &thread);

	if (!work)
		return;
	derive_key(work, d);
	key_add(pod, &work->key);
	bpf_probe_read_kernel(work, sizeof(*work), &empty_workspace);
	bpf_map_delete_elem(&workspaces, &thread);
}
