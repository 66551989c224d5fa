// Fingerprints: SipHash-2-4 under the node's own key. They stand for a name or a fact wherever the
// whole would not fit. Without the key, two things share one by a chance of 1 in 2^64.
//
// Pinned maps hold fingerprints, so what goes into one is part of their layout.
#pragma once

#include "config.h"

struct siphash {
	u64 v0, v1, v2, v3;
};

INLINE u64 sip_rotate(u64 x, u32 bits)
{
	return x << bits | x >> (64 - bits);
}

INLINE void sip_round(struct siphash *s)
{
	s->v0 += s->v1;
	s->v1 = sip_rotate(s->v1, 13) ^ s->v0;
	s->v0 = sip_rotate(s->v0, 32);
	s->v2 += s->v3;
	s->v3 = sip_rotate(s->v3, 16) ^ s->v2;
	s->v0 += s->v3;
	s->v3 = sip_rotate(s->v3, 21) ^ s->v0;
	s->v2 += s->v1;
	s->v1 = sip_rotate(s->v1, 17) ^ s->v2;
	s->v2 = sip_rotate(s->v2, 32);
}

INLINE void sip_absorb(struct siphash *s, u64 word)
{
	s->v3 ^= word;
	sip_round(s);
	sip_round(s);
	s->v0 ^= word;
}

INLINE u64 siphash(const u64 key[2], const u64 *words, u32 count)
{
	struct siphash s = {
	    key[0] ^ 0x736f6d6570736575,
	    key[1] ^ 0x646f72616e646f6d,
	    key[0] ^ 0x6c7967656e657261,
	    key[1] ^ 0x7465646279746573,
	};

	for (u32 i = 0; i < count; i++)
		sip_absorb(&s, words[i]);
	sip_absorb(&s, (u64)count * sizeof(*words) << 56);
	s.v2 ^= 0xff;
	for (u32 i = 0; i < 4; i++)
		sip_round(&s);
	return s.v0 ^ s.v1 ^ s.v2 ^ s.v3;
}

GLOBAL u64 name_fingerprint(const struct name *name)
{
	const struct dns_settings *config = dns_config_get();

	if (!config || !name)
		return 0;
	return siphash(config->fingerprint_key, (const u64 *)name, NAME_SIZE / sizeof(u64));
}

enum fingerprint_kind {
	FINGERPRINT_HOST = 1,	      // a name, for one address family
	FINGERPRINT_ADDRESS = 2,      // an address that some answer gave
	FINGERPRINT_HOST_ADDRESS = 3, // an address that an answer gave for a name
	FINGERPRINT_QUESTION = 4,     // the name, type and ID of a message
	FINGERPRINT_ENDPOINT = 5,     // one end of the exchange that carried a question
	FINGERPRINT_HANDSHAKE = 6,    // the numbers of a SYN-ACK
};

GLOBAL u64 words_fingerprint(u64 kind, u64 a, u64 b, u64 c)
{
	const struct dns_settings *config = dns_config_get();
	u64 words[] = {kind, a, b, c};

	return config ? siphash(config->fingerprint_key, words, COUNT_OF(words)) : 0;
}

// address_fingerprint joins an address to another fingerprint, or to 0.
INLINE u64 address_fingerprint(enum fingerprint_kind kind, u64 of, const struct addr *addr)
{
	const u64 *words = (const u64 *)addr;

	return words_fingerprint(kind, of, words[0], words[1]);
}
