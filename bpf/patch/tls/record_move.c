// Moving the end of a TLS 1.3 record out of a value for which the key is not proven.
//
//   the pod's records     [head, val] [ue, va] [lue, rest]
//   as they leave         [head, value, value] [] [rest]
//
// The records stay as many and the last ends where it did, so the rest of the stream is untouched.
// Nothing waits for the later ones: the first is filled with the text that the edit expects, and
// only its MAC's last byte is held until that text has come. All are rewritten in what is kept,
// with placeholders, and then read as if the pod had sent them so. Their MACs are computed anew.
#include "private.h"

// Servers put up with only 16 records in a row that have no data. The last may be empty too, and
// the pod may go on with an empty one and a KeyUpdate.
#define EMPTY_RECORDS_MAX 13

INLINE bool record_move_leads(const struct connection *c)
{
	return c->tls.moving == MOVING_FIRST ||
	       (c->tls.moving && c->tls.record.number != c->record_move.source.number);
}

// record_move_header writes the header that the record's start and end call for.
GLOBAL bool record_move_header(struct connection *c, struct tls_work *w, struct record *r)
{
	if (!c || !w || !r)
		return false;
	r->body = r->start + RECORD_HEADER_SIZE;
	r->mac = r->end - AEAD_MAC_SIZE;
	*(u16 *)&r->header[3] = bpf_htons(r->end - r->body);
	__builtin_memcpy(&w->wire, r->header, RECORD_HEADER_SIZE);
	w->has_keystream = false;
	return stream_patch(c, &w->tcp, r->start, RECORD_HEADER_SIZE);
}

// record_move_write writes a part of a record's body: the expected text up to the offset `upto`,
// which is where its content ends, and then its type and padding.
GLOBAL bool record_move_write(struct connection *c, struct tls_work *w, struct record *r, u64 part,
			      u32 upto)
{
	u32 from = part, length = part >> 32, i;

	if (!c || !w || !r)
		return false;
	for_range (i, 0, (length + RUN_MAX - 1) / RUN_MAX) {
		u32 seq = from + i * RUN_MAX, size = min(from + length - seq, RUN_MAX);
		u32 content = r->content_end - seq;

		wipe(&w->clear, RUN_MAX, RUN_MAX);
		if (before(seq, r->content_end))
			copy(&w->clear, text_at(&w->expected, upto - content), content, RUN_MAX);
		if (content < size)
			*run_at(&w->clear, content) = APPLICATION_DATA;
		record_encrypt(c, w, r, range(seq, size));
		if (!stream_patch(c, &w->tcp, seq, size))
			return false;
	}
	return true;
}

GLOBAL enum step record_move_begin(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct record *r = &c->tls.record;
	u32 cursor = c->stream.cursor, trailer = r->end - cursor - record_room(r, cursor);
	u32 taken = cursor - r->body + trailer, first_piece = c->edit.length;
	const u32 most = RECORD_CONTENT_MAX + RECORD_END_SIZE;

	if (taken + first_piece > most && c->edit.divisible)
		first_piece -= LAST_PIECE_SIZE;
	if (taken + first_piece > most || before(r->start, c->stream.released) ||
	    c->tls.limits_records ||
	    (c->tls.skipped && before(r->start, w->segment.fresh) &&
	     !resend_covers(c, &w->tcp, r->start, w->segment.fresh)))
		return fail(w, REASON_UNSAFE_CUT);
	// A record that is the last of one move is rewritten whole before it starts another.
	if (c->tls.moving && !stream_has(c, r->end))
		return STEP_HOLD;
	if (!stream_keep_skipped(skb, c, &w->tcp) || !stream_keep_all(skb, c, &w->tcp))
		return STEP_FAIL;
	c->record_move = (struct record_move){
	    .source = *r, .read = cursor, .written = cursor, .first_piece = first_piece};
	c->tls.moving = MOVING_FIRST;
	c->tls.changed = r->closed = w->must_move = true;
	r->content_end = cursor + first_piece;
	r->end = r->content_end + trailer;
	return record_move_header(c, w, r) ? STEP_ON : STEP_FAIL;
}

// record_move_check reads on in the pod's own records, which must hold what the edit expects.
GLOBAL enum step record_move_check(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct record_move *m = &c->record_move;
	struct record *r = &m->source;

	if (record_can_close(c, r) && record_close(skb, c, w, r, m->read) != STEP_ON)
		return STEP_FAIL;
	if (r->type != APPLICATION_DATA || r->number - c->tls.record.number > EMPTY_RECORDS_MAX + 1)
		return fail(w, REASON_UNSAFE_CUT);
	if (r->closed && !before(m->read, r->content_end)) {
		m->read = earlier(r->end, c->stream.seen);

		enum step step = record_open(skb, c, w, r, r->end);

		if (step == STEP_ON) {
			r->number++;
			m->read = r->body;
		}
		return step;
	}

	u32 length = min(min(record_room(r, m->read), c->stream.seen - m->read),
			 min(c->edit.length - m->checked, RUN_MAX));

	if (!length)
		return STEP_MORE;
	if (!record_decrypt(skb, c, w, r, range(m->read, length)))
		return STEP_FAIL;
	// Until the record's end has come, a difference may be its padding.
	if (!text_equal(&w->expected, m->checked, (void *)&w->clear, length))
		return r->closed ? fail(w, REASON_PLACEHOLDER_ALTERED) : STEP_MORE;
	m->read += length;
	m->checked += length;
	return STEP_ON;
}

// record_move_join is called once all of the edit has come. It writes the empty records, and the
// start of the last, in which the pod's further bytes stay where they are.
GLOBAL enum step record_move_join(struct connection *c, struct tls_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct record_move *m = &c->record_move;
	struct record *r = &w->moved;
	u32 last_piece = c->edit.length - m->first_piece, i;
	u32 empty = m->source.number - c->tls.record.number - 1;

	m->last_start = m->read - last_piece - RECORD_HEADER_SIZE;
	*r = c->tls.record;

	// Padding that was not known of can only go into an empty record.
	u32 padding = m->last_start - r->end - empty * RECORD_OVERHEAD;

	if (padding > (empty ? RECORD_CONTENT_MAX : 0) ||
	    m->source.end - m->last_start > RECORD_CONTENT_MAX + RECORD_OVERHEAD)
		return fail(w, REASON_UNSAFE_CUT);
	for_range (i, 0, empty) {
		r->number++;
		r->start = r->end;
		r->content_end = r->start + RECORD_HEADER_SIZE;
		r->end = m->last_start - (empty - 1 - i) * RECORD_OVERHEAD;
		if (!record_move_header(c, w, r) ||
		    !record_move_write(c, w, r, range(r->body, r->mac - r->body), 0))
			return STEP_FAIL;
	}
	*r = m->source;
	r->start = m->last_start;
	r->content_end = m->written = m->read;
	if (!record_move_header(c, w, r) ||
	    !record_move_write(c, w, r, range(r->body, last_piece), c->edit.length))
		return STEP_FAIL;
	c->tls.moving = MOVING_LAST;
	if (c->edit.done == c->edit.length)
		edit_end(c);
	return STEP_ON;
}

// record_move_first writes the first record as far as the pod's bytes in its place have been read.
INLINE enum step record_move_first(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	struct record_move *m = &c->record_move;
	struct record *r = &c->tls.record;

	repeat (TEXT_MAX) {
		enum step step =
		    m->checked < c->edit.length ? record_move_check(skb, c, w) : STEP_MORE;

		if (step == STEP_FAIL)
			return step;
		if (step != STEP_ON)
			break;
	}

	u32 from = m->written;

	m->written = earlier(m->read, r->mac);
	if (!record_move_write(c, w, r, range(from, m->written - from), m->first_piece))
		return STEP_FAIL;
	if (m->checked == c->edit.length)
		return record_move_join(c, w);
	w->withheld = c->stream.seen - earlier(m->read, r->end - 1);
	c->stream.seen -= w->withheld;
	return STEP_ON;
}

// record_move_last encrypts the last record's bytes again, for their new distance from its start.
GLOBAL bool record_move_last(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	if (!c || !w)
		return false;

	struct record_move *m = &c->record_move;

	w->moved = m->source;
	w->moved.start = m->last_start;
	w->moved.body = m->last_start + RECORD_HEADER_SIZE;
	repeat (RECORD_CIPHERTEXT_MAX) {
		u32 length = min(earlier(m->source.mac, c->stream.seen) - m->written, RUN_MAX);

		if (!length)
			break;
		if (!record_decrypt(skb, c, w, &m->source, range(m->written, length)))
			return false;
		record_encrypt(c, w, &w->moved, range(m->written, length));
		if (!stream_patch(c, &w->tcp, m->written, length))
			return false;
		m->written += length;
	}
	return true;
}

GLOBAL enum step record_move(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	if (!c || !w)
		return STEP_FAIL;
	w->must_move = false;
	if (!stream_keep_all(skb, c, &w->tcp) ||
	    (c->tls.moving == MOVING_FIRST && record_move_first(skb, c, w) != STEP_ON) ||
	    (c->tls.moving == MOVING_LAST && !record_move_last(skb, c, w)))
		return STEP_FAIL;
	// It is known by a record's start, which one of the pod's may share with another.
	w->has_keystream = false;
	return STEP_ON;
}
