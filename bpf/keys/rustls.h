// rustls, with either of its providers.
#pragma once

#include "call.h"
#include "capture.h"

// encrypter(&self, key: AeadKey, iv, ...) and decrypter. An AeadKey is 32 bytes and the number of
// them in use, in the order that the compiler likes.
static __noinline void rustls_crypter(const struct call *call, u64 iv_length)
{
	u64 key = argument(call, 1);
	struct key_place at = {key, 0, argument(call, 2), iv_length};

	if (!peek(&at.key_length, sizeof(u64), key + 32) ||
	    key_capture(call->pod, &at, KEY_CIPHER_UNKNOWN))
		return;
	at.key = key + sizeof(u64);
	if (peek(&at.key_length, sizeof(u64), key))
		key_capture(call->pod, &at, KEY_CIPHER_UNKNOWN);
}
