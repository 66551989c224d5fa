// Hooks: the functions through which a TLS library's traffic keys, or what they are made from,
// pass.
#pragma once

#include "common/key.h"

// A probe's cookie says which kind of function it is on. A hook that was found by what it refers
// to may be another function, so each kind checks that the arguments have the form it expects.
enum hook_kind {
	HOOK_GO_AES_GCM = 1,
	HOOK_GO_CHACHA20 = 2,
	HOOK_OPENSSL_KDF = 3,
	HOOK_OPENSSL1_DERIVE = 4,
	HOOK_OPENSSL1_CIPHER = 5,
	HOOK_BORINGSSL_HKDF = 6,
	HOOK_BORINGSSL_PRF = 7,
	HOOK_GNUTLS_HKDF = 8,
	HOOK_GNUTLS_PRF = 9,
	HOOK_RUSTLS_TLS13 = 10,
	HOOK_RUSTLS_TLS12 = 11,
	HOOK_JAVA_SIGNAL = 12,
};

enum {
	SALT_SIZE = 4,
	IV_SIZE = 12,
};

// wipe zeroes an object in a way that the compiler may not drop.
#define wipe(object)                                            \
	({                                                      \
		__builtin_memset(object, 0, sizeof(*(object))); \
		asm volatile("" : : "r"(object) : "memory");    \
	})

// peek reads what may or may not be a pointer. It sleeps if the page is not in yet, as the page of
// a label often is not.
INLINE bool peek(void *to, u32 size, u64 from)
{
	return !bpf_copy_from_user(to, size, (void *)from);
}

// fetch reads what is known to be key material.
INLINE bool fetch(u64 pod, void *to, u32 size, u64 from)
{
	if (peek(to, size, from))
		return true;
	count(pod, REASON_KEY_UNREADABLE);
	return false;
}

// text_at tells whether the process has the string literal, less its final zero, at an address.
#define text_at(address, literal)                                                     \
	({                                                                            \
		u64 got[2] = {};                                                      \
		const union {                                                         \
			char text[16];                                                \
			u64 words[2];                                                 \
		} want = {literal};                                                   \
		peek(got, sizeof(literal) - 1, address) && got[0] == want.words[0] && \
		    got[1] == want.words[1];                                          \
	})

INLINE bool key_lengths_fit(u64 key_length, u64 iv_length)
{
	return (key_length == 16 || key_length == 32) &&
	       (iv_length == SALT_SIZE || iv_length == IV_SIZE);
}

// Where a finished key and its IV lie in the process.
struct key_place {
	u64 key;
	u64 key_length;
	u64 iv;
	u64 iv_length;
};

// key_capture adds the key at a place, if its lengths are those of a traffic key.
GLOBAL bool key_capture(u64 pod, const struct key_place *at, enum key_cipher cipher)
{
	if (!at || !key_lengths_fit(at->key_length, at->iv_length))
		return false;

	struct key key = {
	    .key_length = at->key_length, .iv_length = at->iv_length, .cipher = cipher};

	if (fetch(pod, key.key, at_most(at->key_length, sizeof(key.key)), at->key) &&
	    fetch(pod, key.iv, at_most(at->iv_length, sizeof(key.iv)), at->iv))
		key_add(pod, &key);
	wipe(&key);
	return true;
}
