// Go's crypto/tls.
#pragma once

#include "call.h"
#include "capture.h"

// Each suite's constructor is func(key, iv []byte) aead.
static __noinline void go_aead(const struct call *call, enum key_cipher cipher)
{
	const u64 *r = call->registers;
	u64 s[5];

	if (key_capture(call->pod, &(struct key_place){r[0], r[1], r[3], r[4]}, cipher))
		return;
	// Older toolchains pass the same words on the stack.
	if (peek(s, sizeof(s), call->stack))
		key_capture(call->pod, &(struct key_place){s[0], s[1], s[3], s[4]}, cipher);
}
