// The last step of the TLS key schedules. Where a library hands out a key and its IV only as the
// results of calls, an entry probe takes the inputs and derives them again.
#pragma once

#include "hmac.h"
#include "hook.h"

#define KEY_EXPANSION "key expansion"
#define KEY_EXPANSION_LENGTH (sizeof(KEY_EXPANSION) - 1)
#define MASTER_SECRET_SIZE 48
#define RANDOM_SIZE 32

// Too large for the stack. A probe can be preempted, so it is the thread's and not the CPU's.
// It is held only between reads of the process's memory, which a pod could make last.
struct workspace {
	struct hmac mac;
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

INLINE struct workspace *workspace_take(u64 pod)
{
	u64 thread = bpf_get_current_pid_tgid();

	bpf_map_update_elem(&workspaces, &thread, &empty_workspace, BPF_ANY);

	struct workspace *work = bpf_map_lookup_elem(&workspaces, &thread);
	if (!work)
		count(pod, REASON_KEYS_FULL);
	return work;
}

// workspace_finish adds the key that was derived, and wipes and returns the workspace.
INLINE void workspace_finish(u64 pod, struct workspace *work)
{
	u64 thread = bpf_get_current_pid_tgid();

	key_add(pod, &work->key);
	bpf_probe_read_kernel(work, sizeof(*work), &empty_workspace);
	bpf_map_delete_elem(&workspaces, &thread);
}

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

// tls13_capture adds the key and IV of a traffic secret (RFC 8446, 7.3).
GLOBAL int tls13_capture(u64 pod, u64 secret_at, u64 secret_length, u64 key_length)
{
	struct digest secret = {};
	struct workspace *work;

	if ((secret_length != SHA256_SIZE && secret_length != SHA384_SIZE) ||
	    !key_lengths_fit(key_length, IV_SIZE))
		return 0;
	if (fetch(pod, &secret, at_most(secret_length, sizeof(secret)), secret_at) &&
	    (work = workspace_take(pod))) {
		struct key *key = &work->key;

		hmac_init(&work->mac, &secret, secret_length);
		__builtin_memcpy(key->key,
				 expand_label(&work->mac, "\x09tls13 key\0\1", key_length), 32);
		if (key_length == 16)
			__builtin_memset(&key->key[16], 0, 16);
		__builtin_memcpy(key->iv, expand_label(&work->mac, "\x08tls13 iv\0\1", IV_SIZE),
				 IV_SIZE);
		key->key_length = key_length;
		key->iv_length = IV_SIZE;
		key->cipher = key_length == 32 && secret_length == SHA256_SIZE ? KEY_CIPHER_CHACHA20
									       : KEY_CIPHER_AES_GCM;
		workspace_finish(pod, work);
	}
	wipe(&secret);
	return 0;
}

// tls13_capture_expand is for a call of HKDF-Expand, whose info says whether it makes a key.
INLINE void tls13_capture_expand(u64 pod, u64 secret, u64 secret_length, u64 info)
{
	u8 key_length;

	if (text_at(info + 2, "\x09tls13 key") && peek(&key_length, 1, info + 1))
		tls13_capture(pod, secret, secret_length, key_length);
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

// key_block_hash_size tells the PRF's hash from the length of a key block that has no spare room.
INLINE u64 key_block_hash_size(u64 length)
{
	return length == 2 * (32 + SALT_SIZE) ? SHA384_SIZE : SHA256_SIZE;
}

// Where the inputs of a TLS 1.2 key expansion lie in the process.
struct key_expansion {
	u64 master_secret;
	u64 server_random;
	u64 client_random;
	u64 length;
	u64 hash_size;
};

struct prf_input {
	struct digest secret;
	u8 seed[KEY_EXPANSION_LENGTH + 2 * RANDOM_SIZE];
};

// prf fills the key block as far as the client's IV can reach (RFC 5246, 5).
GLOBAL int prf(struct workspace *work, const struct prf_input *in, u32 size, u32 length)
{
	if (!work || !in)
		return 0;

	struct digest *message = (struct digest *)work->mac.hash.message;

	hmac_init(&work->mac, &in->secret, size);
	__builtin_memcpy(message, in->seed, sizeof(in->seed));
	for (u32 i = 0; i < 3 && i * size < length; i++) {
		hmac_sign(&work->mac, i ? size : sizeof(in->seed));
		work->a = *message;
		__builtin_memcpy(&message->bytes[at_most(size, SHA384_SIZE)], in->seed,
				 sizeof(in->seed));
		hmac_sign(&work->mac, size + sizeof(in->seed));
		*(struct digest *)&work->key_block[at_most(i * size, 2 * SHA384_SIZE)] = *message;
		*message = work->a;
	}
	return 0;
}

// tls12_capture adds the client's write key and IV (RFC 5246, 6.3).
GLOBAL int tls12_capture(u64 pod, const struct key_expansion *at)
{
	struct prf_input in = {.seed = KEY_EXPANSION};
	u8 *randoms = &in.seed[KEY_EXPANSION_LENGTH];
	struct workspace *work;

	if (!at || !key_block_key_length(at->length))
		return 0;
	if (fetch(pod, &in.secret, MASTER_SECRET_SIZE, at->master_secret) &&
	    fetch(pod, randoms, RANDOM_SIZE, at->server_random) &&
	    fetch(pod, randoms + RANDOM_SIZE, RANDOM_SIZE, at->client_random) &&
	    (work = workspace_take(pod))) {
		struct key *key = &work->key;

		key->key_length = key_block_key_length(at->length);

		bool is_chacha20 = key->key_length == 32 && at->hash_size == SHA256_SIZE;

		key->cipher = is_chacha20 ? KEY_CIPHER_CHACHA20 : KEY_CIPHER_AES_GCM;
		key->iv_length = is_chacha20 ? IV_SIZE : SALT_SIZE;
		prf(work, &in, at->hash_size, 2 * key->key_length + key->iv_length);

		u64 key_length = at_most(key->key_length, sizeof(key->key));

		bpf_probe_read_kernel(key->key, key_length, work->key_block);
		bpf_probe_read_kernel(key->iv, at_most(key->iv_length, IV_SIZE),
				      &work->key_block[2 * key_length]);
		workspace_finish(pod, work);
	}
	wipe(&in.secret);
	return 0;
}
