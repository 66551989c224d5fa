// Finding the server's key, and the number of its record.
//
// The server's handshake is not read, so in TLS 1.3 it is not known how many records that took. A
// false key gains the pod nothing here: it only keeps a response from being searched.
#include "private.h"

#define HANDSHAKE_RECORDS_MAX 16
#define SHORT_RECORD 128 // which may be the rest of a frame, and is cheap to verify
#define RESPONSE_START "HTTP/1."

INLINE void server_key_expect(const struct connection *c)
{
	struct reply *reply = reply_of(c);

	if (!reply || reply->connection.stage >= STAGE_PASSING)
		return;
	// Its reader leaves these alone until the client has sent data.
	reply->connection.tls.first_key = c->tls.first_key;
	key_wait_near(&reply->connection);
}

INLINE bool server_number_fits(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	struct record *r = &c->tls.record;
	const u8 *clear = w->clear.bytes;
	bool has_start = w->text_start != START_ANY && r->type == APPLICATION_DATA &&
			 !before(earlier(c->stream.seen, r->mac), r->body + START_FRAME_SIZE);

	w->has_keystream = false;
	if (has_start && !record_decrypt(skb, c, w, r, range(r->body, START_FRAME_SIZE)))
		return false;
	if (has_start && w->text_start == START_LINE && starts_with(clear, RESPONSE_START))
		return true;
	if (!stream_has(c, r->end))
		return false;
	// One block rules out nearly every wrong key.
	if (c->tls.version == TLS_1_2 ? has_start && r->mac - r->body > SHORT_RECORD &&
					    (w->text_start == START_LINE || !starts_frame(clear))
				      : !record_decrypt(skb, c, w, r, range(r->mac - 1, 1)) ||
					    (clear[0] && !is_inner_type(clear[0])))
		return false;
	w->search_budget += (r->mac - r->body) / 16;
	return record_verify(skb, c, w, r);
}

INLINE bool server_key_fits(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	u32 i;

	for_range (
	    i, 0,
	    1 + (c->tls.version == TLS_1_3 ? min(c->tls.records, HANDSHAKE_RECORDS_MAX) : 0)) {
		c->tls.record.number = c->tls.records - i;
		w->search_budget++;
		w->start_budget++;
		if (server_number_fits(skb, c, w))
			return true;
	}
	return false;
}

INLINE bool server_key_find(struct __sk_buff *skb, struct connection *c, struct tls_work *w,
			    enum text_start start)
{
	const struct record *r = &c->tls.record;

	w->text_start = start;
	if ((!stream_has(c, r->end) &&
	     (start != START_LINE || !stream_has(c, r->body + START_FRAME_SIZE))) ||
	    !key_search(skb, c, w))
		return false;
	// Only one key in 2^56 gives a record that start.
	c->tls.key_state = KEY_VERIFIED;
	// GHASH's key is made with the first MAC, and there may have been none.
	mac_begin(&w->mac, &c->tls.cipher, 0);
	key_wait_end(c);
	return true;
}
