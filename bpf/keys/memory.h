// Reading the probed process's memory, and wiping what was read.
#pragma once

#include "common/report.h"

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
