// The client's stream as a sequence of TLS records.
#include "private.h"

INLINE enum step records_open(struct __sk_buff *skb, struct connection *c, struct request_work *w)
{
	enum step step = record_open(skb, c, &w->tls, &c->tls.record, c->stream.cursor);

	c->tls.in_record = step == STEP_ON;
	return step;
}

// opening_fail is for a connection that does not begin as one to a secret's host. A proxy is used
// for much else, and that is no fault.
GLOBAL enum step opening_fail(struct connection *c, struct request_work *w)
{
	if (c && w && c->stage == STAGE_HELLO && !is_tunnel(c) && leads_to_proxy(c))
		w->failure = REASON_UNCOUNTED;
	return STEP_FAIL;
}

// opening_step passes what comes before the first record, and opens that.
GLOBAL enum step opening_step(struct __sk_buff *skb, struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;
	if (tunnel_is_due(skb, c, &w->secret))
		return tunnel_step(skb, c, &w->secret);

	enum step step = preamble_pass(skb, c, &w->tls, tunnel_start(c)) ?: records_open(skb, c, w);

	if (step != STEP_FAIL)
		return step;
	if (!is_tunnel(c))
		url_notice(skb, &w->secret);
	return opening_fail(c, w);
}

// hello_step takes the loaded ClientHello.
GLOBAL enum step hello_step(struct __sk_buff *skb, struct connection *c, struct request_work *w)
{
	if (!c || !w || hello_parse(&w->tls, c->tls.record.end - c->tls.record.body) != STEP_ON ||
	    destination_take_hello(c, &w->secret) != STEP_ON)
		return opening_fail(c, w);
	c->tls.limits_records = w->hello.limits_records;
	if (c->stage == STAGE_HELLO) {
		key_wait_begin(c);
		reply_create(c, w);
	}
	c->stage = STAGE_CLEARTEXT;
	return record_done(skb, c, &w->tls);
}

INLINE enum step records_step(struct __sk_buff *skb, struct connection *c, struct request_work *w)
{
	if (unlikely(w->must_move))
		return record_move(skb, c, &w->tls);
	if (!c->tls.in_record && c->stream.cursor == c->stream.seen)
		return STEP_MORE;
	if (bulk_may_start(c, w) && likely(bulk_pass(skb, c, w)))
		return STEP_ON;
	if (!c->tls.in_record)
		return unlikely(c->stage == STAGE_HELLO) ? opening_step(skb, c, w)
							 : records_open(skb, c, w);
	if (c->stage != STAGE_DATA) {
		if (!stream_has(c, c->tls.record.end))
			return STEP_MORE;
		if (c->stage != STAGE_HANDSHAKE)
			return hello_load(skb, c, &w->tls) ? hello_step(skb, c, w)
							   : cleartext_step(skb, c, &w->tls);
		if (c->tls.record.type == CHANGE_CIPHER_SPEC)
			return record_done(skb, c, &w->tls);
	}

	enum step step = key_find(skb, c, &w->tls, parser_text_start(c));

	if (step != STEP_ON)
		return step;
	return c->stage == STAGE_DATA ? cursor_step(skb, c, w) : handshake_step(skb, c, &w->tls);
}

INLINE void records_see_more(const struct connection *c, struct request_work *w)
{
	w->has_keystream = false;
	w->must_move = c->tls.moving;
	w->withheld = w->want = w->retries = 0;
}

// records_advance moves the cursor as far as the bytes that have been seen allow. It takes a gap in
// piece by piece, since to read from many kept pages is slow.
INLINE enum step records_advance(struct __sk_buff *skb, struct connection *c,
				 struct request_work *w)
{
	w->search_budget = w->start_budget = w->page_visits = 0;
	records_see_more(c, w);
	repeat (1 << 20) {
		enum step step = records_step(skb, c, w);

		if (step == STEP_ON)
			continue;
		c->stream.seen += w->withheld;
		if (unlikely(w->gap_budget) && step != STEP_FAIL) {
			enum step narrowed = gap_narrow(c, &w->tcp);

			if (narrowed == STEP_FAIL)
				return STEP_FAIL;
			if (narrowed == STEP_ON) {
				records_see_more(c, w);
				continue;
			}
		}
		// The rest of an edit may be among the bytes that look like a record's padding.
		return step == STEP_MORE && c->edit.length ? STEP_HOLD : step;
	}
	return fail(w, REASON_TLS_MALFORMED);
}

// records_must_go_on says, of bytes that are held, that the pod will send more without waiting for
// an answer.
INLINE bool records_must_go_on(const struct connection *c, const struct request_work *w)
{
	return c->edit.length || c->tls.moving || !stream_has(c, c->tls.record.end) ||
	       parser_must_go_on(c, w);
}

// records_needed_from gives the first byte that may have to be read again.
INLINE u32 records_needed_from(const struct connection *c)
{
	if (c->stage == STAGE_DATA && c->tls.key_state == KEY_MISSING)
		return c->tls.previous.start;
	return c->tls.in_record ? c->tls.record.start : c->stream.cursor;
}

// records_can_stop says whether the pod's own bytes may pass from here on.
INLINE bool records_can_stop(const struct connection *c)
{
	// What has been parsed but not kept could be resent as something else.
	return !c->edit.length && !c->tls.changed && !parser_holds_value(c) &&
	       !(c->stream.patched && c->plaintext.keep);
}
