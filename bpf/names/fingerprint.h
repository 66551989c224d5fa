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

// siphash has one copy of its rounds, since a lookup runs from cold caches. The four rounds that
// end it are two more words of zero.
INLINE u64 siphash(const u64 *words, u32 count, const u32 count_max)
{
	const struct dns_settings *config = dns_config_get();
	u32 i;

	if (!config)
		return 0;

	const u64 *key = config->fingerprint_key;
	struct siphash s = {
	    key[0] ^ 0x736f6d6570736575,
	    key[1] ^ 0x646f72616e646f6d,
	    key[0] ^ 0x6c7967656e657261,
	    key[1] ^ 0x7465646279746573,
	};

	for_range (i, 0, count + 3) {
		u64 word = 0;

		if (i < count)
			word = words[at_most(i, count_max - 1)];
		else if (i == count)
			word = (u64)count * sizeof(*words) << 56;
		else if (i == count + 1)
			s.v2 ^= 0xff;
		s.v3 ^= word;
		sip_round(&s);
		sip_round(&s);
		s.v0 ^= word;
	}
	return s.v0 ^ s.v1 ^ s.v2 ^ s.v3;
}

#define NAME_WORDS (NAME_SIZE / sizeof(u64))

// name_fingerprint takes the name's words, up to the first that ends in a zero.
GLOBAL u64 name_fingerprint(const struct name *name)
{
	u32 count = 1;

	if (!name)
		return 0;
	while (count < NAME_WORDS && name->text[count * sizeof(u64) - 1])
		count++;
	return siphash((const u64 *)name, count, NAME_WORDS);
}

// The first byte of what is hashed, which starts no name.
enum fingerprint_kind {
	FINGERPRINT_HOST = 1,	      // a name, for one address family
	FINGERPRINT_ADDRESS = 2,      // an address that some answer gave
	FINGERPRINT_HOST_ADDRESS = 3, // an address that an answer gave for a name
	FINGERPRINT_QUESTION = 4,     // the name, type and ID of a message
	FINGERPRINT_ENDPOINTS = 5,    // the two ends of an exchange
	FINGERPRINT_HANDSHAKE = 6,    // the numbers of a SYN-ACK
};

#define WORDS_MAX 6

struct words {
	u64 list[WORDS_MAX];
};

GLOBAL u64 words_fingerprint(const struct words *words, u32 count)
{
	return words ? siphash(words->list, count, WORDS_MAX) : 0;
}

// fingerprint_of takes a kind, a detail of up to 32 bits, and further words.
#define fingerprint_of(kind, detail, ...)                                               \
	words_fingerprint(&(struct words){{(kind) | (u64)(detail) << 32, __VA_ARGS__}}, \
			  1 + COUNT_OF(((u64[]){__VA_ARGS__})))

INLINE u64 address_fingerprint(const struct addr *addr)
{
	const u64 *words = (const u64 *)addr;

	return fingerprint_of(FINGERPRINT_ADDRESS, 0, words[0], words[1]);
}

// host_address_fingerprint joins an address to the fingerprint of a name.
INLINE u64 host_address_fingerprint(u64 name, const struct addr *addr)
{
	const u64 *words = (const u64 *)addr;

	return fingerprint_of(FINGERPRINT_HOST_ADDRESS, 0, name, words[0], words[1]);
}

// endpoints_fingerprint joins a server, and a client with its port, to another fingerprint or to 0.
GLOBAL u64 endpoints_fingerprint(u64 of, const struct addr *server, const struct addr *client,
				 u32 port)
{
	const u64 *s = (const u64 *)server, *c = (const u64 *)client;

	if (!s || !c)
		return 0;
	return fingerprint_of(FINGERPRINT_ENDPOINTS, port, of, s[0], s[1], c[0], c[1]);
}
