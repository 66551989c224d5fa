// Looking ahead of the cursor. The parsers read plaintext that runs on across records, so that
// they never meet a record's edge, and nothing is consumed until they have decided on it.
#include "private.h"

#define ALERT_SIZE 2

// How far it reads on the wire, where padding and small records make much of little text.
#define AHEAD_WIRE_MAX (RESEND_LAG_MAX / 8)

// may_be_control says whether a record of that size starts as a KeyUpdate or an alert does.
INLINE bool may_be_control(const u8 *start, u32 length, u32 size)
{
	// The message, whose last byte is 0 or 1, and its content type.
	const u64 key_update = KEY_UPDATE | 1 << 24 | (u64)HANDSHAKE << 40;
	u64 difference = (load64(start) ^ key_update) & ~(1ULL << 32);

	if (size == ALERT_SIZE)
		return start[0] == 1 || start[0] == 2;
	return size >= KEY_UPDATE_SIZE &&
	       !(difference << (64 - 8 * min(length, KEY_UPDATE_SIZE + 1)));
}

// A server also sends tickets, and may pad an alert.
INLINE bool record_may_be_control(const struct connection *c, const struct record *r,
				  const u8 *start, u32 length)
{
	bool may_be_ticket = start[0] == NEW_SESSION_TICKET && (length == 1 || !start[1]);
	bool may_be_alert = (start[0] == 1 || start[0] == 2) &&
			    (length <= ALERT_SIZE || start[ALERT_SIZE] == ALERT);

	return may_be_control(start, length, r->mac - r->body - 1) ||
	       (is_reply(c) && (may_be_ticket || may_be_alert));
}

// ahead_sure_length gives how many of the decrypted bytes, in a record whose end has not been seen,
// are surely application data. The rest may be its type and padding, or another kind of record.
INLINE s64 ahead_sure_length(struct __sk_buff *skb, struct connection *c, struct tls_work *w,
			     u32 length)
{
	struct ahead *a = &w->ahead;
	struct record *r = &a->record;
	const u8 *start = text_at(&a->text, a->have);
	u8 last = *text_at(&a->text, a->have + length - 1);

	if (a->seq == r->body && record_may_be_control(c, r, start, length))
		return 0;
	if (last && !is_inner_type(last))
		return length;
	if (!record_find_last(skb, c, w, r, range(a->seq, c->stream.seen - a->seq)))
		return -1;
	return is_inner_type(w->found_byte) ? min(length, w->found_seq - a->seq) : length;
}

// ahead_next_record goes on past the end of a record's content.
INLINE enum step ahead_next_record(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	struct ahead *a = &w->ahead;
	enum step step = record_open(skb, c, w, &a->record, a->record.end);

	a->record.number++;
	a->seq = a->record.body;
	return step;
}

GLOBAL enum step ahead_read(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	if (!c || !w)
		return STEP_FAIL;
	struct ahead *a = &w->ahead;
	struct record *r = &a->record;

	if (record_can_close(c, r) && record_close(skb, c, w, r, a->seq) != STEP_ON)
		return STEP_FAIL;
	if (r->type != APPLICATION_DATA)
		return STEP_FAIL;
	if (a->seq == r->content_end)
		return ahead_next_record(skb, c, w);

	s64 length =
	    min(min(earlier(r->content_end, c->stream.seen) - a->seq, w->want - a->have), RUN_MAX);

	if (!length)
		return STEP_MORE;
	const u8 *wire = stream_view(skb, c, &w->tcp, a->seq, length);

	if (!wire)
		return STEP_FAIL;
	record_crypt(c, w, r, range(a->seq, length), wire, text_at(&a->text, a->have));
	if (!r->closed)
		length = ahead_sure_length(skb, c, w, length);
	if (length <= 0)
		return length ? STEP_FAIL : STEP_MORE;

	if (before(a->seq, c->stream.released))
		a->released = a->have + min(length, c->stream.released - a->seq);
	a->seq += length;
	a->have += length;
	return STEP_ON;
}

GLOBAL int ahead_fill(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	if (!c || !w)
		return 0;

	struct ahead *a = &w->ahead;

	a->record = c->tls.record;
	a->seq = c->stream.cursor;
	a->first_record = record_room(&a->record, a->seq);
	a->have = a->at = a->released = 0;
	a->exhausted = a->blocked = false;
	repeat (4 * TEXT_MAX) {
		if (a->have >= w->want) {
			a->exhausted = a->seq == c->stream.seen;
			a->blocked = a->have >= TEXT_MAX;
			return 0;
		}

		enum step step = ahead_read(skb, c, w);

		if (step == STEP_MORE) {
			a->exhausted = true;
			return 0;
		}
		if (step != STEP_ON || a->seq - c->stream.cursor > AHEAD_WIRE_MAX)
			break;
	}
	// What blocks the way is dealt with when the cursor gets there.
	a->blocked = true;
	return 0;
}
