// OpenSSL 1.1, where the inputs of a derivation are set by many calls. One probe notes where the
// outputs go, and another reads them when the thread next sets up a cipher.
#pragma once

#include "call.h"
#include "derivation.h"

struct output {
	u64 address;
	u64 length;
};

struct outputs {
	struct output previous;
	struct output last;
};

// By thread. It holds addresses, and no key.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 512); // for each CPU
	__type(key, u64);
	__type(value, struct outputs);
} outputs SEC(".maps");

// EVP_PKEY_derive(ctx, out, &length)
static __noinline void openssl1_derive(const struct call *call)
{
	u64 thread = bpf_get_current_pid_tgid();
	struct outputs noted = {.last.address = argument(call, 1)};

	if (!noted.last.address || !peek(&noted.last.length, sizeof(u64), argument(call, 2)))
		return;

	struct outputs *before = bpf_map_lookup_elem(&outputs, &thread);

	// A process with a link of its own, beside the one for all, comes here twice for each call.
	if (before && before->last.address == noted.last.address &&
	    before->last.length == noted.last.length)
		return;
	if (before)
		noted.previous = before->last;
	bpf_map_update_elem(&outputs, &thread, &noted, BPF_ANY);
}

// key_block_capture adds the client's key and the server's from a TLS 1.2 key block.
INLINE void key_block_capture(u64 pod, u64 block, u64 key_length, enum key_cipher cipher)
{
	u64 iv_length = cipher == KEY_CIPHER_CHACHA20 ? IV_SIZE : SALT_SIZE;
	struct key_place at = {block, key_length, block + 2 * key_length, iv_length};

	key_capture(pod, &at, cipher);
	at.key += key_length;
	at.iv += iv_length;
	key_capture(pod, &at, cipher);
}

// ENGINE_get_cipher_engine, which EVP_CipherInit_ex calls for a new cipher and not for a new
// record.
static __noinline void openssl1_cipher(u64 pod)
{
	u64 thread = bpf_get_current_pid_tgid();
	struct outputs *found = bpf_map_lookup_elem(&outputs, &thread);

	if (!found)
		return;

	struct output previous = found->previous, last = found->last;

	bpf_map_delete_elem(&outputs, &thread);
	if (last.length == IV_SIZE) {
		struct key_place at = {previous.address, previous.length, last.address, IV_SIZE};

		key_capture(pod, &at, KEY_CIPHER_UNKNOWN);
		return;
	}
	key_block_capture(pod, last.address, key_block_key_length(last.length), KEY_CIPHER_AES_GCM);
	if (last.length == 2 * (32 + IV_SIZE))
		key_block_capture(pod, last.address, 32, KEY_CIPHER_CHACHA20);
}
