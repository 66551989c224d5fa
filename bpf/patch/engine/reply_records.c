// The server's stream as a sequence of TLS records. The cursor follows the response parser as it
// does the request parser, but keeps nothing that it passes: a server resends the same bytes.
#include "private.h"

// reply_pass_unread passes the records that come before the client has sent any data.
INLINE enum step reply_pass_unread(struct connection *c, const struct response_work *w)
{
	struct tls *tls = &c->tls;

	if (tls->record.type == APPLICATION_DATA && w->client.protocol != PROTOCOL_UNKNOWN &&
	    c->stream.cursor == tls->record.start) {
		tls->version = w->client.version;
		tls->has_explicit_nonce = w->client.has_explicit_nonce;
		tls->in_record = false;
		c->stage = STAGE_DATA;
		return STEP_ON;
	}
	c->stream.cursor = earlier(tls->record.end, c->stream.seen);
	if (c->stream.cursor != tls->record.end)
		return STEP_MORE;
	tls->records = tls->record.type == CHANGE_CIPHER_SPEC ? 0 : tls->records + 1;
	tls->in_record = false;
	return STEP_ON;
}

INLINE enum step reply_open_record(struct __sk_buff *skb, struct connection *c,
				   struct response_work *w)
{
	enum step step = record_open(skb, c, &w->tls, &c->tls.record, c->stream.cursor);

	c->tls.in_record = step == STEP_ON;
	return step;
}

// reply_close_record finds a record's type and padding. If that is the stream's first padding and
// began in an earlier packet, an unknown part of it has been skipped for data.
GLOBAL enum step reply_close_record(struct __sk_buff *skb, struct reply *reply,
				    struct response_work *w)
{
	if (!reply || !w)
		return STEP_FAIL;

	struct connection *c = &reply->connection;
	struct record *r = &c->tls.record;

	if (likely(record_close(skb, c, &w->tls, r, c->stream.cursor) == STEP_ON))
		return STEP_ON;
	if (w->failure != REASON_TLS_MALFORMED || w->found_byte)
		return STEP_FAIL;
	r->content_end = c->stream.cursor;
	r->closed = c->tls.pads = true;
	return response_lose_framing(reply);
}

INLINE enum step reply_find_key(struct __sk_buff *skb, struct connection *c,
				struct response_work *w)
{
	bool is_first = !c->tls.previous.end;

	if (server_key_find(skb, c, &w->tls,
			    !is_first				   ? START_ANY
			    : w->client.protocol == PROTOCOL_HTTP1 ? START_LINE
			    : w->client.protocol == PROTOCOL_HTTP2 ? START_FRAME
								   : START_ANY))
		return STEP_ON;

	// A library makes its next key only when it has read the KeyUpdate.
	bool may_come = !is_first && c->stream.seen - c->stream.cursor <= RESEND_LAG_MAX;

	return may_come || !stream_has(c, c->tls.record.end) ? STEP_HOLD : fail(w, REASON_NO_KEY);
}

// reply_end_record passes a record's padding and MAC.
INLINE enum step reply_end_record(struct __sk_buff *skb, struct reply *reply,
				  struct response_work *w)
{
	struct connection *c = &reply->connection;

	c->stream.cursor = earlier(c->tls.record.end, c->stream.seen);
	if (unlikely(c->tls.changed)) {
		if (!mac_fix(skb, c, &w->tls))
			return STEP_FAIL;
		delivery_note_patch(reply, c->stream.cursor);
	}
	if (c->stream.cursor != c->tls.record.end)
		return STEP_MORE;
	record_leave(c);
	return STEP_ON;
}

// reply_control passes a record that is not application data. A KeyUpdate ends its record.
GLOBAL enum step reply_control(struct __sk_buff *skb, struct connection *c, struct response_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct record *r = &c->tls.record;
	u32 last = r->content_end - KEY_UPDATE_SIZE;

	if (!stream_has(c, r->end))
		return STEP_MORE;

	bool updates = c->tls.version == TLS_1_3 && r->type == HANDSHAKE &&
		       !before(last, r->body) &&
		       record_decrypt(skb, c, &w->tls, r, range(last, KEY_UPDATE_SIZE)) &&
		       *(u32 *)w->clear.bytes == bpf_htonl(KEY_UPDATE << 24 | 1);

	c->stream.cursor = r->end;
	record_leave(c);
	if (updates) {
		key_expect(c);
		c->tls.records = 0;
	}
	return STEP_ON;
}

// reply_edit patches up to that many bytes at the cursor.
GLOBAL enum step reply_edit(struct __sk_buff *skb, struct reply *reply, struct response_work *w,
			    u32 length)
{
	if (!reply || !w)
		return STEP_FAIL;

	struct connection *c = &reply->connection;

	// A MAC that is computed anew would vouch for whatever was changed on the way.
	if (!mac_is_linear(c) && !c->tls.changed) {
		if (!stream_has(c, c->tls.record.end))
			return STEP_HOLD;
		if (!record_verify(skb, c, &w->tls, &c->tls.record))
			return fail(w, REASON_TLS_MALFORMED);
	}
	if (edit_apply(skb, c, &w->tls, length) != STEP_ON)
		return STEP_FAIL;
	delivery_note_patch(reply, c->stream.cursor + length);
	return STEP_ON;
}

// reply_pass_parsed moves the cursor over bytes that have been parsed.
INLINE enum step reply_pass_parsed(struct __sk_buff *skb, struct reply *reply,
				   struct response_work *w, u32 length)
{
	struct connection *c = &reply->connection;
	struct plaintext *p = &c->plaintext;

	length = min(length, p->keep);
	if (unlikely(edit_is_due(c))) {
		length = min(min(length, c->edit.length - c->edit.done), RUN_MAX);

		enum step step = reply_edit(skb, reply, w, length);

		if (step != STEP_ON)
			return step;
	} else if (c->edit.length) {
		length = min(length, c->edit.start - p->position);
	}
	c->stream.cursor += length;
	p->position += length;
	p->keep -= length;
	return STEP_ON;
}

// reply_parse has the parser decide on the text ahead.
INLINE enum step reply_parse(struct __sk_buff *skb, struct reply *reply, struct response_work *w)
{
	struct connection *c = &reply->connection;
	struct ahead *a = &w->ahead;

	w->want = w->want ?: response_want(reply, w);
	ahead_fill(skb, c, &w->tls);

	enum step step = response_run(reply, w);
	bool stuck = !a->at && !c->plaintext.skip;

	c->plaintext.keep = a->at;
	if (step == STEP_FAIL || (stuck && a->exhausted))
		return step;
	w->want = stuck ? min(w->want < RUN_MAX ? RUN_MAX : 4 * w->want, TEXT_MAX) : 0;
	return STEP_ON;
}

// reply_skip waits for the type of a record that may be none of the body's, such as a ticket.
GLOBAL enum step reply_skip(struct __sk_buff *skb, struct connection *c, struct response_work *w,
			    u32 length)
{
	if (!c || !w)
		return STEP_FAIL;

	struct record *r = &c->tls.record;
	u32 known = min(length, sizeof(u64));

	if (!r->closed && c->stream.cursor == r->body) {
		if (!record_decrypt(skb, c, &w->tls, r, range(r->body, known)))
			return STEP_FAIL;
		if (record_may_be_control(c, r, w->clear.bytes, known))
			return STEP_MORE;
	}
	return cursor_skip(skb, c, &w->request, length);
}

INLINE enum step reply_step(struct __sk_buff *skb, struct reply *reply, struct response_work *w)
{
	struct connection *c = &reply->connection;
	struct record *r = &c->tls.record;
	struct stream *s = &c->stream;

	if (!c->tls.in_record)
		return s->cursor == s->seen ? STEP_MORE : reply_open_record(skb, c, w);
	if (unlikely(c->stage != STAGE_DATA))
		return reply_pass_unread(c, w);
	if (unlikely(c->tls.key_state == KEY_MISSING))
		return reply_find_key(skb, c, w);
	s->cursor = later(s->cursor, r->body);
	if (record_can_close(c, r) && reply_close_record(skb, reply, w) != STEP_ON)
		return STEP_FAIL;
	if (unlikely(r->type != APPLICATION_DATA))
		return reply_control(skb, c, w);
	if (!before(s->cursor, r->content_end))
		return reply_end_record(skb, reply, w);

	u32 length = earlier(r->content_end, s->seen) - s->cursor;

	if (!length)
		return STEP_MORE;
	if (c->plaintext.keep)
		return reply_pass_parsed(skb, reply, w, length);
	return c->plaintext.skip ? reply_skip(skb, c, w, length) : reply_parse(skb, reply, w);
}

GLOBAL enum step reply_advance(struct __sk_buff *skb, struct reply *reply, struct response_work *w)
{
	if (!reply || !w)
		return STEP_FAIL;

	enum step step = STEP_ON;

	w->want = w->page_visits = 0;
	repeat (1 << 20) {
		step = reply_step(skb, reply, w);
		if (step != STEP_ON)
			break;
	}
	// Or the compiler computes the result from a register that the verifier finds unset.
	barrier_var(step);
	return step == STEP_ON ? fail(w, REASON_TLS_MALFORMED) : step;
}

INLINE u32 reply_needed_from(const struct reply *reply)
{
	const struct connection *c = &reply->connection;
	const struct record *r = &c->tls.record;
	u32 cursor = c->stream.cursor;

	// A MAC that is computed anew covers the whole record.
	return c->stage == STAGE_DATA && c->tls.in_record && !mac_is_linear(c) &&
		       (c->edit.length || c->tls.changed ||
			c->plaintext.skip < record_room(r, cursor))
		   ? earlier(r->body, cursor)
		   : cursor;
}
