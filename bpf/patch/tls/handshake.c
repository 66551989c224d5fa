// The client's records before its application data. Each is read whole, and none is patched.
//
// The server's side is not needed: the shape of the client's first encrypted record tells the
// version, and its key tells the cipher.
#include "private.h"

#define TLS_1_2_FINISHED_SIZE (HANDSHAKE_HEADER_SIZE + 12 + AEAD_MAC_SIZE)

// PostgreSQL's SSLRequest, after which its server answers with one byte and TLS begins.
#define POSTGRESQL_SSL_REQUEST 0x2f16d20408000000

INLINE enum step record_done(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	c->tls.in_record = false;
	return stream_pass(skb, c, &w->tcp, c->tls.record.end);
}

INLINE enum step preamble_pass(struct __sk_buff *skb, struct connection *c, struct tls_work *w,
			       u32 first)
{
	u32 length = min(c->stream.seen - first, 8);

	if (c->stream.cursor != first || !length)
		return STEP_ON;
	if (!stream_read(skb, c, &w->tcp, first, length))
		return STEP_FAIL;
	if (w->wire.bytes[0])
		return STEP_ON;
	if (length < 8)
		return STEP_MORE;
	if (load64(&w->wire) != POSTGRESQL_SSL_REQUEST)
		return fail(w, REASON_NOT_TLS);
	return stream_pass(skb, c, &w->tcp, first + 8);
}

// encryption_begin has the record read again, as an encrypted one.
INLINE enum step encryption_begin(struct connection *c, struct tls_work *w,
				  enum tls_version version)
{
	// A server that does not speak TLS might echo or store a patched record.
	if (!c->stream.server_hello)
		return fail(w, REASON_NOT_TLS);
	hairpin_forget(c);
	c->tls.version = version;
	c->tls.in_record = false;
	c->tls.key_near = keys_added(c);
	c->stage = STAGE_HANDSHAKE;
	return STEP_ON;
}

GLOBAL enum step cleartext_step(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct tls *tls = &c->tls;
	u32 length = tls->record.end - tls->record.body;

	if (c->stage == STAGE_HELLO)
		return fail(w, REASON_TLS_MALFORMED);

	switch (tls->record.type) {
	case CHANGE_CIPHER_SPEC:
		tls->cipher_spec_changed = true;
		return record_done(skb, c, w);
	case HANDSHAKE:
		if (!tls->cipher_spec_changed) {
			// In TLS 1.3 this could be a piece of a second ClientHello.
			tls->only_tls_1_2 = true;
			return record_done(skb, c, w);
		}
		tls->has_explicit_nonce = length == EXPLICIT_NONCE_SIZE + TLS_1_2_FINISHED_SIZE;
		if (!tls->has_explicit_nonce && length != TLS_1_2_FINISHED_SIZE)
			return fail(w, REASON_UNSUPPORTED_CIPHER);
		return encryption_begin(c, w, TLS_1_2);
	case APPLICATION_DATA:
		return tls->only_tls_1_2 ? fail(w, REASON_TLS_MALFORMED)
					 : encryption_begin(c, w, TLS_1_3);
	default:
		return fail(w, REASON_UNCOUNTED);
	}
}

// handshake_messages follows the messages in a record up to Finished, after which data comes.
GLOBAL enum step handshake_messages(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct record *r = &c->tls.record;
	u32 seq = r->body;

	repeat (RECORD_CIPHERTEXT_MAX) {
		u32 skipped = min(c->tls.message_left, r->content_end - seq);

		c->tls.message_left -= skipped;
		seq += skipped;
		if (seq == r->content_end)
			return STEP_ON;
		if (r->content_end - seq < HANDSHAKE_HEADER_SIZE ||
		    !record_decrypt(skb, c, w, r, range(seq, HANDSHAKE_HEADER_SIZE)))
			break;
		c->tls.message_left = HANDSHAKE_HEADER_SIZE + load_be24(&w->clear.bytes[1]);
		if (w->clear.bytes[0] != FINISHED)
			continue;
		if (c->tls.message_left != r->content_end - seq)
			break;
		c->stage = STAGE_DATA;
		server_key_expect(c);
		if (c->tls.version == TLS_1_3)
			key_expect(c);
		return STEP_ON;
	}
	return fail(w, REASON_TLS_MALFORMED);
}

GLOBAL enum step handshake_step(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct record *r = &c->tls.record;

	// The first was verified when its key was found.
	if (r->number && !record_verify(skb, c, w, r))
		return fail(w, REASON_TLS_MALFORMED);
	if (!r->closed && record_close(skb, c, w, r, r->body) != STEP_ON)
		return STEP_FAIL;
	if (r->type != HANDSHAKE)
		return fail(w, r->type == ALERT ? REASON_UNCOUNTED : REASON_TLS_MALFORMED);
	if (handshake_messages(skb, c, w) != STEP_ON)
		return STEP_FAIL;
	record_count(c);
	return record_done(skb, c, w);
}
