// A record that lies whole in the window, as most requests do: opening it, and passing it, each in
// one go.
//
// These are only shortcuts. Where either declines, data.h goes on from there.
#pragma once

#include "edit.h"

INLINE bool whole_may_open(const struct connection *c, const struct work *w)
{
	return !c->tls.in_record && c->stage == STAGE_DATA && c->tls.key_state == KEY_VERIFIED &&
	       !c->plaintext.keep && !c->plaintext.skip && !c->edit.length &&
	       window_has(w, c->stream.cursor, RECORD_OVERHEAD);
}

// whole_open opens a record of application data with no padding, and makes as much of its content
// as is wanted the text ahead.
GLOBAL bool whole_open(struct connection *c, struct work *w, u32 want)
{
	if (!c || !w)
		return false;

	struct record *r = &c->tls.record;
	u32 start = c->stream.cursor;

	if (record_parse(c, w, r, start, window_at(c, w, start)) != STEP_ON ||
	    r->type != APPLICATION_DATA || !window_has(w, start, r->end - start))
		return false;

	u32 content = record_room(r, r->body), have = min(content, want);

	if (!content)
		return false;
	record_crypt(c, w, r, range(r->body, have + !r->closed), window_at(c, w, r->body),
		     &w->ahead.text, WINDOW_MAX);
	if (!r->closed) {
		if (have < content)
			keystream_fill(c, w, r, content, 1);
		if ((*window_at(c, w, r->tag - 1) ^ *keystream_at(w, content)) != APPLICATION_DATA)
			return false;
		r->content_end--;
		r->closed = true;
	}

	struct ahead *a = &w->ahead;

	w->want = want;
	a->have = have;
	a->first_record = content;
	a->at = a->released = 0;
	a->exhausted = have == content && r->end == c->stream.seen;
	a->blocked = false;
	c->stream.cursor = r->body;
	return c->tls.in_record = true;
}

// whole_patch makes the recalled swap, and corrects the tag, if its change to that is known.
INLINE bool whole_patch(struct connection *c, struct work *w, u32 offset)
{
	struct record *r = &c->tls.record;
	struct known_change *known = &c->tls.known_change;
	u32 length = c->edit.length;

	if (!c->edit.recalled || !seal_is_linear(c) || known->alignment != 1 + offset % 16 ||
	    offset + length > c->plaintext.keep)
		return false;

	u32 distance = seal_distance(r, (offset + length - 1) / 16);

	if (known->distance != distance) {
		known->distance = distance;
		known->seal = known->sum;
		ghash_advance(&c->tls.cipher.ghash, &known->seal, distance);
	}

	u64 *wire = (void *)window_at(c, w, r->body + offset),
	    *tag = (void *)window_at(c, w, r->tag);
	const u64 *sent = (void *)c->recall.sent, *swapped = (void *)c->recall.swapped;

	NO_UNROLL
	for (u32 i = 0; i < RECALL_SIZE / 8 && 8 * i < length; i++)
		wire[i] ^= (sent[i] ^ swapped[i]) & first_bytes(length - 8 * i);
	tag[0] ^= bpf_cpu_to_be64(known->seal.high);
	tag[1] ^= bpf_cpu_to_be64(known->seal.low);
	c->stream.patched = w->segment.patched = true;
	c->edit = (struct edit){};
	return true;
}

// whole_pass passes the record that whole_open has opened, if the parser has decided on all of it.
GLOBAL bool whole_pass(struct connection *c, struct work *w)
{
	if (!c || !w)
		return false;

	struct plaintext *p = &c->plaintext;
	u32 content = w->ahead.first_record;

	if (p->skip < content - p->keep || p->protocol == PROTOCOL_IGNORED ||
	    (c->edit.length && !whole_patch(c, w, c->edit.start - p->position)))
		return false;
	p->position += content;
	p->skip -= content - p->keep;
	p->keep = 0;
	c->stream.cursor = c->tls.record.end;
	record_leave(c);
	return true;
}
