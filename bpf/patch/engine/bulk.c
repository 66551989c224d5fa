// Passing the header and the end of a record in a body that is not read, straight from the packet.
//
// This is only a shortcut, for uploads, though downloads share its batches. It takes either part or
// leaves it, untouched, to engine/cursor.c.
#include "private.h"

// With fewer records to go, a batch of keystream costs more than it saves.
#define BULK_WORTHWHILE (BULK_BATCH / 8)

// body_is_passing says that the cursor is in content that is not read, with no swap left to finish.
INLINE bool body_is_passing(const struct connection *c)
{
	const struct parser *p = &c->parser;

	return c->plaintext.skip && !c->plaintext.keep && !c->edit.length &&
	       p->protocol != PROTOCOL_IGNORED && c->tls.key_state == KEY_VERIFIED &&
	       !c->tls.changed;
}

INLINE bool bulk_may_start(const struct connection *c, const struct request_work *w)
{
	return takes(SHORTCUT_BULK) && body_is_passing(c) &&
	       !before(c->stream.cursor, w->segment.fresh) &&
	       (!c->tls.in_record || stream_has(c, c->tls.record.end));
}

// bulk_fill computes the keystream byte at an offset for a batch of records. Their nonces differ
// only in the last byte, and the table is fetched once for all.
GLOBAL int bulk_fill(struct connection *c, struct request_work *w, u32 offset)
{
	if (!c || !w)
		return 0;

	struct tls *tls = &c->tls;
	struct block counter =
	    cipher_counter(&tls->cipher, record_nonce(c, &tls->record), 2 + offset / 16);
	u32 first = counter.words[AES_NONCE_COLUMN] >> 24 & ~(BULK_BATCH - 1), i;

	aes_begin(&tls->cipher.aes, counter, AES_NONCE_COLUMN);
	for_range (i, 0, BULK_BATCH / 2) {
		u8 *masks = &tls->bulk.masks[masked(2 * i, BULK_BATCH - 2)];

		aes_two_blocks(&tls->cipher.aes, first + 2 * i, AES_NONCE_COLUMN,
			       (void *)&w->clear);
		masks[0] = w->clear.bytes[offset % 16];
		masks[1] = w->clear.bytes[offset % 16 + 16];
	}
	tls->bulk.batch = 1 + tls->record.number / BULK_BATCH;
	return 0;
}

// bulk_is_data says whether a TLS 1.3 record, with that byte after that much content, is
// application data with no padding. It knows only from the second of several records of one size.
INLINE bool bulk_is_data(struct connection *c, struct request_work *w, u32 content, u8 byte)
{
	struct tls *tls = &c->tls;

	if (content != tls->bulk.content) {
		tls->bulk = (struct bulk){.content = content};
		return false;
	}
	if (tls->bulk.batch != 1 + tls->record.number / BULK_BATCH) {
		if (!cipher_is_gcm(&tls->cipher) || c->plaintext.skip < BULK_WORTHWHILE * content)
			return false;
		bulk_fill(c, w, content);
	}

	u64 slot = masked(tls->cipher.iv[2] >> 24 ^ tls->record.number, BULK_BATCH - 1);

	return (byte ^ tls->bulk.masks[slot]) == APPLICATION_DATA;
}

// bulk_load puts bytes of the packet after those that are kept, and gives them. page_extend keeps
// them.
INLINE const u8 *bulk_load(struct __sk_buff *skb, struct connection *c, struct request_work *w,
			   u32 seq, const u32 length)
{
	u8 *bytes = page_at(c, c->page.used);

	return page_has_room(&c->page, length) && stream_has(c, seq + length) &&
		       !bpf_skb_load_bytes(skb, w->segment.offset + seq - w->segment.seq, bytes,
					   length)
		   ? bytes
		   : NULL;
}

INLINE bool bulk_open(struct __sk_buff *skb, struct connection *c, struct request_work *w)
{
	struct record *r = &c->tls.record;
	u32 start = c->stream.cursor;
	const u8 *header = bulk_load(skb, c, w, start, RECORD_HEADER_SIZE + EXPLICIT_NONCE_SIZE);

	if (!header || record_parse(c, &w->tls, r, start, header) != STEP_ON)
		return false;
	page_extend(c, start, r->body - start);
	c->stream.cursor = r->body;
	return c->tls.in_record = true;
}

INLINE bool bulk_end(struct __sk_buff *skb, struct connection *c, struct request_work *w)
{
	struct tls *tls = &c->tls;
	struct record *r = &tls->record;
	u32 left = record_room(r, c->stream.cursor);

	if (r->type != APPLICATION_DATA || before(c->stream.cursor, r->body) ||
	    left > RECORD_CONTENT_MAX || left > c->plaintext.skip || !stream_has(c, r->end))
		return false;
	if (tls->version == TLS_1_3) {
		const u8 *end =
		    r->closed ? NULL
			      : bulk_load(skb, c, w, r->end - RECORD_END_SIZE, RECORD_END_SIZE);

		if (!end || !bulk_is_data(c, w, record_room(r, r->body), *end))
			return false;
		page_extend(c, r->end - RECORD_END_SIZE, RECORD_END_SIZE);
	}
	c->stream.cursor = r->end;
	content_skip(&c->plaintext, left);
	record_leave(c);
	return true;
}

// bulk_pass says whether the cursor is past a record. Otherwise it may have opened one.
GLOBAL bool bulk_pass(struct __sk_buff *skb, struct connection *c, struct request_work *w)
{
	return c && w && (c->tls.in_record || bulk_open(skb, c, w)) && bulk_end(skb, c, w);
}
