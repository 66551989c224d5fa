// Records of application data. The parser decides on the text ahead; then the cursor follows it
// through the records, keeping, patching or skipping.
#include "private.h"

// cursor_end_record passes a record's padding and MAC.
GLOBAL enum step cursor_end_record(struct __sk_buff *skb, struct connection *c,
				   struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct tls *tls = &c->tls;
	struct record *r = &tls->record;

	// Padding can end a record sooner than it seemed to when the edit began.
	if (c->edit.done && !edit_may_be_cut(c) && !record_move_leads(c))
		return fail(w, REASON_UNSAFE_CUT);
	if (stream_pass(skb, c, &w->tcp, earlier(r->end, c->stream.seen)) != STEP_ON ||
	    (tls->changed && !mac_fix(skb, c, &w->tls)))
		return STEP_FAIL;
	if (c->stream.cursor != r->end)
		return STEP_MORE;
	if (tls->key_state == KEY_LIKELY) {
		if (!tls->changed && !record_verify(skb, c, &w->tls, r))
			return fail(w, REASON_NO_KEY);
		tls->key_state = KEY_VERIFIED;
	}
	record_leave(c);
	return c->parser.protocol == PROTOCOL_IGNORED && !c->edit.length && !c->plaintext.keep &&
		       !tls->moving
		   ? fail(w, REASON_UNCOUNTED)
		   : STEP_ON;
}

// cursor_control reads a whole record that is not application data.
GLOBAL enum step cursor_control(struct __sk_buff *skb, struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct record *r = &c->tls.record;

	if (!stream_has(c, r->end))
		return STEP_MORE;
	if (r->type == ALERT)
		return swap_is_unfinished(c) ? fail(w, REASON_UNCOUNTED)
					     : cursor_end_record(skb, c, w);
	if (c->tls.version == TLS_1_2)
		return fail(w, REASON_RENEGOTIATION);
	// Certificates after the handshake would be read here, as a renegotiation of sorts.
	if (r->content_end - r->body != KEY_UPDATE_SIZE ||
	    !record_decrypt(skb, c, &w->tls, r, range(r->body, KEY_UPDATE_SIZE)) ||
	    w->clear.bytes[0] != KEY_UPDATE)
		return fail(w, REASON_RENEGOTIATION);
	if (!record_verify(skb, c, &w->tls, r))
		return fail(w, REASON_TLS_MALFORMED);
	if (cursor_end_record(skb, c, w) != STEP_ON)
		return STEP_FAIL;
	key_expect(c);
	return STEP_ON;
}

// cursor_keep moves the cursor over bytes that have been parsed.
INLINE enum step cursor_keep(struct __sk_buff *skb, struct connection *c, struct request_work *w,
			     u32 length)
{
	struct plaintext *p = &c->plaintext;
	u32 cursor = c->stream.cursor;

	length = min(length, p->keep);
	if (edit_is_due(c)) {
		if (crowd_forbids_edit(c) && !c->edit.done)
			return fail(w, REASON_CROWDED_RECORD);
		if (!edit_may_be_cut(c) && !c->edit.done && !record_move_leads(c) &&
		    c->edit.length > record_room(&c->tls.record, cursor))
			return record_move_begin(skb, c, &w->tls);
		length = min(min(length, c->edit.length - c->edit.done), RUN_MAX);
		if (edit_apply(skb, c, &w->tls, length) != STEP_ON)
			return STEP_FAIL;
	} else {
		if (c->edit.length)
			length = min(length, c->edit.start - p->position);
		if (!stream_keep(skb, c, &w->tcp, cursor + length))
			return STEP_FAIL;
	}
	c->stream.cursor = cursor + length;
	p->position += length;
	p->keep -= length;
	return STEP_ON;
}

// cursor_skip moves the cursor over bytes that are not even decrypted.
INLINE enum step cursor_skip(struct __sk_buff *skb, struct connection *c, struct request_work *w,
			     u32 length)
{
	struct plaintext *p = &c->plaintext;
	struct record *r = &c->tls.record;
	u32 cursor = c->stream.cursor;

	// A record this small may be a KeyUpdate, and is soon whole.
	if (!r->closed && r->mac - r->body <= KEY_UPDATE_SIZE + 1)
		return STEP_MORE;
	// Padding that is skipped by mistake ends the connection's swaps, so look where it is
	// likely. A server's first record with data may follow others.
	if (!r->closed && (c->tls.pads || !r->number || p->position == cursor - r->body)) {
		if (!record_find_last(skb, c, &w->tls, r, range(cursor, length)))
			return STEP_FAIL;
		if (is_inner_type(w->found_byte))
			length = w->found_seq - cursor;
	}
	length = min(length, p->skip);
	if (!length)
		return STEP_MORE;

	// A MAC that is computed anew covers the whole record.
	bool may_change = c->tls.changed || p->skip < record_room(r, cursor);

	if (c->tls.key_state != KEY_LIKELY && (mac_is_linear(c) || !may_change))
		c->tls.skipped |= before(w->segment.fresh, cursor + length);
	else if (!stream_keep(skb, c, &w->tcp, cursor + length))
		return STEP_FAIL;
	c->stream.cursor = cursor + length;
	content_skip(p, length);
	return STEP_ON;
}

// cursor_parse has the parser decide on the text ahead.
INLINE enum step cursor_parse(struct __sk_buff *skb, struct connection *c, struct request_work *w)
{
	struct ahead *a = &w->ahead;
	struct plaintext *p = &c->plaintext;

	w->want = w->want ?: parser_want(c);
	ahead_fill(skb, c, &w->tls);

	enum step step = parser_run(c, w);
	bool stuck = !a->at && !p->skip;

	p->keep = a->at;
	if (step != STEP_FAIL && stuck && (a->blocked || step == STEP_YIELD))
		step = fail(w, a->have < TEXT_MAX ? REASON_HTTP_AMBIGUOUS : REASON_FIELD_TOO_LONG);
	if (unlikely(step == STEP_FAIL)) {
		// An edit that is decided on is finished, if all that it covers has been parsed.
		if (parser_holds_value(c) ||
		    (c->edit.length && c->edit.start + c->edit.length > p->position + p->keep))
			return STEP_FAIL;
		c->reason = w->failure;
		connection_report(c, w->failure, 0);
		parser_ignore(c);
		return STEP_ON;
	}
	if (stuck && a->exhausted)
		return step;
	w->want = stuck ? min(w->want < RUN_MAX ? RUN_MAX : 4 * w->want, TEXT_MAX) : 0;
	return STEP_ON;
}

// cursor_step is for a record whose key is known.
INLINE enum step cursor_step(struct __sk_buff *skb, struct connection *c, struct request_work *w)
{
	struct record *r = &c->tls.record;

	if (before(c->stream.cursor, r->body) && stream_pass(skb, c, &w->tcp, r->body) != STEP_ON)
		return STEP_FAIL;
	if (record_can_close(c, r) && record_close(skb, c, &w->tls, r, c->stream.cursor) != STEP_ON)
		return STEP_FAIL;
	if (r->type != APPLICATION_DATA)
		return cursor_control(skb, c, w);
	if (!before(c->stream.cursor, r->content_end))
		return cursor_end_record(skb, c, w);

	u32 length = earlier(r->content_end, c->stream.seen) - c->stream.cursor;

	if (!length)
		return STEP_MORE;
	if (c->plaintext.keep)
		return cursor_keep(skb, c, w, length);
	return c->plaintext.skip ? cursor_skip(skb, c, w, length) : cursor_parse(skb, c, w);
}
