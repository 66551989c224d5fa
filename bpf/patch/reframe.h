// Moving the end of a TLS 1.3 record, so that it does not fall in the edge of a value.
//
// The cursor's record takes its missing bytes from the next ones. The records stay as many, and
// the last ends where it did, so the rest of the stream is not affected. They are rewritten with
// the pod's own text, in what is kept, and then read as if the pod had sent them so.
#pragma once

#include "cut.h"
#include "record.h"

// All but the last of these are left empty, and servers put up with only 16 such in a row.
#define REFRAME_RECORDS_MAX 8

// TCP sends no more than its first window while the first segment is held back.
#define REFRAME_WAIT_MAX 8192

// reframe_read appends a whole record's content to the spare buffer, which has `w->number` bytes.
GLOBAL bool reframe_read(struct __sk_buff *skb, struct connection *c, struct work *w,
			 struct record *r)
{
	u32 i;

	if (!c || !w || !r || !record_verify(skb, c, w, r) ||
	    record_close(skb, c, w, r, r->body) != STEP_ON || r->type != APPLICATION_DATA ||
	    w->number + (r->content_end - r->body) > TEXT_MAX)
		return false;
	for_range (i, 0, (r->content_end - r->body + RUN_MAX - 1) / RUN_MAX) {
		u32 seq = r->body + i * RUN_MAX, length = min(r->content_end - seq, RUN_MAX);

		if (!record_decrypt(skb, c, w, r, range(seq, length)))
			return false;
		copy(text_at(&w->spare, w->number), &w->clear, length, RUN_MAX);
		w->number += length;
	}
	return true;
}

// reframe_write adds a part of the spare buffer to a record's content, and pads it to its new end.
GLOBAL bool reframe_write(struct connection *c, struct work *w, struct record *r, u64 part)
{
	if (!c || !w || !r)
		return false;

	u32 offset = part, length = part >> 32, from = r->content_end, i;

	r->content_end += length;
	r->tag = r->end - AEAD_TAG_SIZE;
	*(u16 *)&r->header[3] = bpf_htons(r->end - r->body);
	w->has_keystream = false;
	for_range (i, 0, (r->tag - from + RUN_MAX - 1) / RUN_MAX) {
		u32 done = i * RUN_MAX, size = min(r->tag - from - done, RUN_MAX);

		wipe(&w->clear, RUN_MAX, RUN_MAX);
		if (done < length)
			copy(&w->clear, text_at(&w->spare, offset + done), length - done, RUN_MAX);
		if (length - done < size)
			*run_at(&w->clear, length - done) = APPLICATION_DATA;
		record_encrypt(c, w, r, range(from + done, size));
		if (!stream_patch(c, w, from + done, size))
			return false;
	}
	return true;
}

// reframe_seal writes the record's tag and header.
INLINE bool reframe_seal(struct __sk_buff *skb, struct connection *c, struct work *w,
			 struct record *r)
{
	if (!record_tag(skb, c, w, r))
		return false;
	*(struct block *)&w->wire = w->mac.block;
	if (!stream_patch(c, w, r->tag, AEAD_TAG_SIZE))
		return false;
	__builtin_memcpy(&w->wire, r->header, RECORD_HEADER_SIZE);
	return stream_patch(c, w, r->start, RECORD_HEADER_SIZE);
}

// reframe_rewrite gives the cursor's record `extra` bytes of the spare buffer, and the rest to the
// last of the `count` records after it.
GLOBAL bool reframe_rewrite(struct __sk_buff *skb, struct connection *c, struct work *w, u32 extra,
			    u32 count)
{
	if (!c || !w || !stream_keep(skb, c, w, c->stream.seen))
		return false;

	struct record *first = &c->tls.record, *r = &w->ahead.record;
	u32 end = r->end, i;

	// The packet's own bytes no longer count.
	w->segment.fresh = c->stream.seen;
	w->window.length = 0;
	// Until all are rewritten, the connection cannot go on without them.
	c->tls.changed = true;
	first->end = first->content_end + extra + RECORD_END_SIZE;
	if (!reframe_write(c, w, first, range(0, extra)) || !reframe_seal(skb, c, w, first))
		return false;
	*r = *first;
	for_range (i, 0, count) {
		bool is_last = i == count - 1;

		r->number++;
		r->start = r->end;
		r->content_end = r->body = r->start + RECORD_HEADER_SIZE;
		r->end = is_last ? end : r->start + RECORD_OVERHEAD;
		if (!reframe_write(c, w, r, range(extra, is_last ? w->number - extra : 0)) ||
		    !reframe_seal(skb, c, w, r))
			return false;
	}
	// The new tag covers any earlier change.
	c->tls.changed = false;
	return true;
}

// reframe lengthens the cursor's record by that many bytes. It gives STEP_MORE if it could once
// more records are whole, and STEP_YIELD if it cannot.
GLOBAL int reframe(struct __sk_buff *skb, struct connection *c, struct work *w, u32 extra)
{
	if (!c || !w)
		return STEP_FAIL;

	struct record *first = &c->tls.record, *r = &w->ahead.record;
	u32 i;

	if (before(first->start, c->stream.released) || c->tls.skipped || c->tls.limits_records ||
	    first->content_end - first->body + extra > RECORD_CONTENT_MAX)
		return STEP_YIELD;
	*r = *first;
	w->number = 0;
	for_range (i, 1, REFRAME_RECORDS_MAX + 1) {
		enum step step = record_open(skb, c, w, r, r->end);

		r->number++;
		if (step == STEP_MORE || (step == STEP_ON && !stream_has(c, r->end)))
			return r->end - first->start > REFRAME_WAIT_MAX ? STEP_YIELD : STEP_MORE;
		if (step != STEP_ON || !reframe_read(skb, c, w, r))
			break;
		if (w->number < extra)
			continue;
		// The last record takes the padding of all.
		if (r->end - first->content_end - extra - i * RECORD_OVERHEAD >
		    RECORD_CONTENT_MAX + RECORD_END_SIZE)
			break;
		return reframe_rewrite(skb, c, w, extra, i) ? STEP_ON : STEP_FAIL;
	}
	return STEP_YIELD;
}

// cut_avoid gives STEP_YIELD if the cut has to be a blind one. Waiting for the next record costs a
// round trip, so a pod's first few cuts do not wait, and nor does a slow sender's while there are
// any.
INLINE enum step cut_avoid(struct __sk_buff *skb, struct connection *c, struct work *w,
			   u32 shortfall)
{
	enum step step = reframe(skb, c, w, shortfall);

	if (step != STEP_MORE)
		return step;
	return blind_cuts(c) < (w->segment.waited ? BLIND_CUTS_MAX : BLIND_CUTS_UNHELD) ? STEP_YIELD
											: STEP_HOLD;
}
