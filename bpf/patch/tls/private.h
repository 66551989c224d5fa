// What the files of this folder share, and no other layer uses.
#pragma once

#include "tls.h"

#define HANDSHAKE_HEADER_SIZE 4

#define WORD(text) (text[0] | text[1] << 8 | text[2] << 16 | text[3] << 24)

// How HTTP/1.1 requests and HTTP/2's preface start.
static const u32 request_starts[] = {WORD("POST"), WORD("GET "), WORD("PRI "), WORD("PUT "),
				     WORD("PATC"), WORD("DELE"), WORD("HEAD"), WORD("OPTI")};

// keystream.c

INLINE void record_crypt(struct connection *c, struct tls_work *w, struct record *r, u64 part,
			 const void *from, void *to);
GLOBAL int record_encrypt(struct connection *c, struct tls_work *w, struct record *r, u64 part);

// mac.c

GLOBAL int mac_add_change(struct connection *c, struct tls_work *w, u32 offset, u32 length);

// proof.c

INLINE void proof_end_edit(struct connection *c);

// crowd.c

INLINE void crowd_end_record(struct connection *c);

// key_wait.c

INLINE u64 keys_added(struct connection *c);
GLOBAL int key_wait_near(struct connection *c);

// key_search.c

#define START_FRAME_SIZE 9

// starts_frame is for an HTTP/2 frame header with a usual length, type, flags and stream.
INLINE bool starts_frame(const u8 *p);

GLOBAL bool key_search(struct __sk_buff *skb, struct connection *c, struct tls_work *w);

// server_key.c

// server_key_expect is for a connection whose client has sent its Finished.
INLINE void server_key_expect(const struct connection *c);

// server_key_fits numbers the reply's record, if the cipher is its own.
INLINE bool server_key_fits(struct __sk_buff *skb, struct connection *c, struct tls_work *w);

// key_hint.c

GLOBAL int hints_find(struct __sk_buff *skb, struct connection *c, struct tls_work *w, u64 added);
