// The TLS layer: the records of a stream, their key, their plaintext, and edits of that which leave
// each record valid. It knows nothing of placeholders.
#pragma once

#include "common/key.h"
#include "patch/crypto/aead.h"
#include "patch/tcp/tcp.h"

#define RECORD_HEADER_SIZE 5
#define RECORD_END_SIZE (1 + AEAD_MAC_SIZE) // in TLS 1.3: the content type and the MAC
#define RECORD_OVERHEAD (RECORD_HEADER_SIZE + RECORD_END_SIZE)
#define EXPLICIT_NONCE_SIZE 8

enum content_type {
	CHANGE_CIPHER_SPEC = 20,
	ALERT = 21,
	HANDSHAKE = 22,
	APPLICATION_DATA = 23,
};

enum handshake_type {
	CLIENT_HELLO = 1,
	SERVER_HELLO = 2,
	NEW_SESSION_TICKET = 4,
	CERTIFICATE = 11,
	FINISHED = 20,
	KEY_UPDATE = 24,
};

#define KEY_UPDATE_SIZE 5

// To cancel, copies must solve 256 equations, or 128 if the value is short. docs/guesses.md counts
// the ways to place them.
#define CROWD_MAX 32
#define SHORT_VALUE_SIZE 32
#define SHORT_VALUE_WEIGHT 3

// Frames are stirred from this weight on, which has enough of them in before CROWD_MAX is passed.
#define STIR_FROM SHORT_VALUE_WEIGHT
#define STIRS_ENOUGH 10

#define KEY_HINTS_MAX 8

// How the text of a key's first record is expected to start.
enum text_start {
	START_LINE,
	START_FRAME,
	START_ANY, // perhaps so that only the record's MAC tells the key
};

// The keystream of one record, computed as it is needed. Known are the units from `first` up to
// `end`, and one more, which is usually the `last`.
struct keystream {
	u32 record;
	u32 first;
	u32 end;
	u32 last;
	struct cipher_stream stream;
};

// The plaintext from the cursor on, across records. It is what the parsers read.
struct ahead {
	struct record record;
	u32 seq;
	u32 have;
	u32 at;
	u32 released;	  // this many of its bytes have left, and can no longer be patched
	u32 first_record; // and this many are, or will be, in the cursor's record
	bool exhausted;	  // it reaches the last byte seen
	bool blocked;	  // it cannot grow, whatever comes
	struct text text;
};

struct client_hello {
	struct name name;
	u32 name_length; // or 0
	bool limits_records;
};

struct tls_work {
	u32 want; // of the text ahead
	u32 search_budget;
	u32 start_budget;
	u32 soiled;    // how far values have been written into the buffers of any layer
	u32 withheld;  // bytes that have been seen, and that record_move.c has yet to rewrite
	u32 found_seq; // see record_find_last
	u8 found_byte;
	bool has_keystream;
	bool must_move;
	enum text_start text_start;
	u32 hint_count;
	u64 hints[KEY_HINTS_MAX]; // numbers of keys
	u64 key_number;
	struct key candidate;
	struct mac mac;
	struct record moved;
	struct client_hello hello;
	LOWER_WORK(tcp);
	struct run clear; // the plaintext of the wire run
	struct run change;
	struct keystream keystream;
	struct ahead ahead;
	struct text edit;
	struct text expected; // what the pod should send for the edit's unseen part
};

// record.c

INLINE bool is_inner_type(u8 byte)
{
	return byte >= ALERT && byte <= APPLICATION_DATA;
}

INLINE u32 record_header_size(const struct connection *c)
{
	return RECORD_HEADER_SIZE + (c->tls.has_explicit_nonce ? EXPLICIT_NONCE_SIZE : 0);
}

// record_parse is for the header of the record at `start`. The caller numbers the record.
INLINE enum step record_parse(struct connection *c, struct tls_work *w, struct record *r, u32 start,
			      const u8 *header);

// record_open reads that header from the stream.
GLOBAL enum step record_open(struct __sk_buff *skb, struct connection *c, struct tls_work *w,
			     struct record *r, u32 start);

// content_skip counts content that has passed unread.
INLINE void content_skip(struct plaintext *p, u32 length);

INLINE void record_count(struct connection *c);

// record_leave is called once the cursor is past a record of the data stage.
INLINE void record_leave(struct connection *c);

// record_find_last sets found_seq and found_byte to the last byte in a part that is not zero.
// If there is none, found_byte is zero.
GLOBAL bool record_find_last(struct __sk_buff *skb, struct connection *c, struct tls_work *w,
			     struct record *r, u64 part);

// record_room gives how much content the record has from `seq` on, unless it turns out padded.
INLINE u32 record_room(const struct record *r, u32 seq)
{
	return r->content_end - !r->closed - seq;
}

INLINE bool record_can_close(const struct connection *c, const struct record *r)
{
	return !r->closed && stream_has(c, r->mac);
}

// record_close finds a TLS 1.3 record's type and padding. The bytes before `from` have been taken
// for application data, so the record is refused if they were anything else.
INLINE enum step record_close(struct __sk_buff *skb, struct connection *c, struct tls_work *w,
			      struct record *r, u32 from);

// keystream.c

INLINE u64 record_nonce(const struct connection *c, const struct record *r)
{
	return c->tls.has_explicit_nonce ? r->explicit_nonce : bpf_cpu_to_be64(r->number);
}

// record_decrypt fills the clear run with 1 to RUN_MAX bytes of the record's body.
GLOBAL bool record_decrypt(struct __sk_buff *skb, struct connection *c, struct tls_work *w,
			   struct record *r, u64 part);

// mac.c

// record_verify is for a record that has been seen whole, and not patched.
INLINE bool record_verify(struct __sk_buff *skb, struct connection *c, struct tls_work *w,
			  struct record *r);

INLINE bool mac_is_linear(const struct connection *c)
{
	return cipher_is_gcm(&c->tls.cipher) && c->tls.key_state == KEY_VERIFIED && !c->tls.moving;
}

// mac_fix patches as much of a changed record's MAC as has been seen. Those bytes must have been
// kept, and the record can take no further change.
GLOBAL bool mac_fix(struct __sk_buff *skb, struct connection *c, struct tls_work *w);

// read_ahead.c

// record_may_be_control goes by the first decrypted bytes of a record whose type has not come.
INLINE bool record_may_be_control(const struct connection *c, const struct record *r,
				  const u8 *start, u32 length);

// ahead_fill reads until it has what is wanted, or all that there is.
GLOBAL int ahead_fill(struct __sk_buff *skb, struct connection *c, struct tls_work *w);

INLINE u8 *ahead_here(struct tls_work *w)
{
	return text_at(&w->ahead.text, w->ahead.at);
}

INLINE u32 ahead_left(const struct tls_work *w)
{
	return w->ahead.have - w->ahead.at;
}

// ahead_is_final says that waiting is no use: the parser must decide on what it has.
INLINE bool ahead_is_final(const struct tls_work *w)
{
	return w->ahead.blocked && !w->ahead.at;
}

// ahead_can_grow says that more bytes can be had without waiting for another packet.
INLINE bool ahead_can_grow(const struct tls_work *w)
{
	return !w->ahead.exhausted && !ahead_is_final(w);
}

// proof.c

// key_is_proven is always true in TLS 1.2, whose one key is verified on Finished. That leaves the
// pod nothing to choose.
INLINE bool key_is_proven(const struct connection *c, u64 secret);

// edit_may_be_cut is also true if the cursor's record has a whole copy of the value already.
INLINE bool edit_may_be_cut(const struct connection *c);

// crowd.c

// crowd_add counts a value of that length in the connection's new edit.
GLOBAL int crowd_add(struct connection *c, u64 secret, u32 length);

INLINE bool crowd_forbids_edit(const struct connection *c);

// edit.c

// soil notes how far a value has been written into a buffer, which is wiped after the packet.
INLINE void soil(struct tls_work *w, u32 length);

// edit_begin has the edit buffer written over bytes that have been seen, at an offset in the text
// ahead.
INLINE void edit_begin(struct connection *c, u32 at, u32 length)
{
	c->edit =
	    (struct edit){.start = c->plaintext.position + at, .length = length, .known = length};
}

// An edit that goes on in a later packet is saved in a map until then.
GLOBAL bool edit_save(struct connection *c, struct tls_work *w);
GLOBAL bool edit_restore(struct connection *c, struct tls_work *w);
INLINE void edit_end(struct connection *c);

INLINE bool edit_is_due(const struct connection *c)
{
	return c->edit.length && c->plaintext.position >= c->edit.start;
}

// edit_apply patches up to RUN_MAX bytes at the cursor, which the caller then moves.
GLOBAL enum step edit_apply(struct __sk_buff *skb, struct connection *c, struct tls_work *w,
			    u32 length);

// record_move.c

// record_move_leads says that the cursor's record has been given its end here.
INLINE bool record_move_leads(const struct connection *c);

// record_move_begin is called at the start of an edit that the cursor's record would cut.
GLOBAL enum step record_move_begin(struct __sk_buff *skb, struct connection *c, struct tls_work *w);

// record_move rewrites the bytes that have come. Those that it cannot rewrite yet it takes off the
// stream's `seen`, until the layers above have had their turn.
GLOBAL enum step record_move(struct __sk_buff *skb, struct connection *c, struct tls_work *w);

// client_hello.c

// hello_parse reads the loaded message into the work area's hello.
GLOBAL enum step hello_parse(struct tls_work *w, u32 end);

// hello_load copies the record into the text ahead, and says whether it is one whole ClientHello.
GLOBAL bool hello_load(struct __sk_buff *skb, struct connection *c, struct tls_work *w);

// handshake.c

INLINE enum step record_done(struct __sk_buff *skb, struct connection *c, struct tls_work *w);

// preamble_pass passes what may come before the ClientHello, in what the server reads from `first`
// on.
INLINE enum step preamble_pass(struct __sk_buff *skb, struct connection *c, struct tls_work *w,
			       u32 first);

// cleartext_step is for a record that is no ClientHello, before any is encrypted.
GLOBAL enum step cleartext_step(struct __sk_buff *skb, struct connection *c, struct tls_work *w);

// handshake_step is for a record whose key is known.
GLOBAL enum step handshake_step(struct __sk_buff *skb, struct connection *c, struct tls_work *w);

// key_wait.c

// key_wait_begin is called at the ClientHello, before which none of the connection's keys is made.
GLOBAL int key_wait_begin(struct connection *c);

// key_wait_end is called when the connection has its key for data, or needs none any more.
GLOBAL int key_wait_end(struct connection *c);

// key_search.c

// key_expect says that the next record is under another key.
INLINE void key_expect(struct connection *c);

// key_find makes sure that the connection has the key of its record.
INLINE enum step key_find(struct __sk_buff *skb, struct connection *c, struct tls_work *w,
			  enum text_start start);

// server_key.c

// server_key_find looks for the key of a reply's record. `records` counts those since the server's
// ChangeCipherSpec or its last KeyUpdate.
INLINE bool server_key_find(struct __sk_buff *skb, struct connection *c, struct tls_work *w,
			    enum text_start start);
