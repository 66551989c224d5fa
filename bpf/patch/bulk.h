// Passing a record that lies whole in the packet, and whole in a body that is not read.
//
// This is only a shortcut, for uploads. It takes a record or leaves it, untouched, to data.h.
#pragma once

#include "record.h"

INLINE bool bulk_may_start(const struct connection *c, const struct work *w)
{
	const struct plaintext *p = &c->plaintext;

	return p->skip && !p->keep && !c->edit.length && p->protocol != PROTOCOL_IGNORED &&
	       c->tls.key_state == KEY_VERIFIED && !before(c->stream.cursor, w->segment.fresh);
}

// bulk_fill computes the keystream byte at an offset for a batch of records. Their nonces differ
// only in the last byte, and the table is fetched once for all.
GLOBAL int bulk_fill(struct connection *c, struct work *w, u32 offset)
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
INLINE bool bulk_is_data(struct connection *c, struct work *w, u32 content, u8 byte)
{
	struct tls *tls = &c->tls;

	if (content != tls->bulk.content) {
		tls->bulk = (struct bulk){.content = content};
		return false;
	}
	if (tls->bulk.batch != 1 + tls->record.number / BULK_BATCH) {
		if (!cipher_is_gcm(&tls->cipher) || c->plaintext.skip < BULK_BATCH / 4 * content)
			return false;
		bulk_fill(c, w, content);
	}

	u64 slot = masked(tls->cipher.iv[2] >> 24 ^ tls->record.number, BULK_BATCH - 1);

	return (byte ^ tls->bulk.masks[slot]) == APPLICATION_DATA;
}

// bulk_pass says whether it has moved the cursor. It keeps the record's header and its end.
GLOBAL bool bulk_pass(struct __sk_buff *skb, struct connection *c, struct work *w)
{
	const u32 tail_size = 1 + AEAD_TAG_SIZE;

	if (!c || !w)
		return false;

	u32 start = c->stream.cursor, at = w->segment.offset + start - w->segment.seq;
	u8 *header = page_at(c, c->page.used), *tail = header + RECORD_HEADER_SIZE;

	if (!page_has_room(&c->page, RECORD_OVERHEAD) || c->page.count == PAGE_PIECES - 1 ||
	    !stream_has(c, start + RECORD_OVERHEAD) ||
	    bpf_skb_load_bytes(skb, at, header, RECORD_HEADER_SIZE))
		return false;

	bool has_type = c->tls.version == TLS_1_3;
	u32 size = RECORD_HEADER_SIZE + load_be16(header + 3);
	u32 content = size - RECORD_HEADER_SIZE - AEAD_TAG_SIZE - has_type -
		      (c->tls.has_explicit_nonce ? EXPLICIT_NONCE_SIZE : 0);

	if (header[0] != APPLICATION_DATA || header[1] != 3 || content > RECORD_CONTENT_MAX ||
	    content > c->plaintext.skip || !stream_has(c, start + size))
		return false;
	if (has_type && (bpf_skb_load_bytes(skb, at + size - tail_size, tail, tail_size) ||
			 !bulk_is_data(c, w, content, *tail)))
		return false;

	page_extend(c, start, RECORD_HEADER_SIZE);
	if (has_type)
		page_extend(c, start + size - tail_size, tail_size);
	c->stream.cursor = start + size;
	c->plaintext.position += content;
	c->plaintext.skip -= content;
	c->tls.records++;
	c->tls.record.number++;
	return true;
}
