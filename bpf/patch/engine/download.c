// Passing a server's segment that is one full record of a body that is not searched, as those of a
// fast download are.
//
// This is only a shortcut. It takes the segment or leaves it, untouched, to engine/reply_segment.c.
#include "private.h"

// Nothing is held, kept or missing, and the body goes on past this record.
INLINE bool download_is_next(const struct reply *reply, const struct response_work *w)
{
	const struct connection *c = &reply->connection;
	const struct stream *s = &c->stream;
	u32 seq = w->segment.seq;

	return c->stage == STAGE_DATA && s->seen == seq && s->cursor == seq && s->released == seq &&
	       reply->delivery.given == seq && !before(seq, reply->delivery.early_end) &&
	       !s->patched && !c->debt.is_open && !c->tls.in_record && !c->tls.changed &&
	       c->tls.key_state != KEY_MISSING && !c->edit.length && !c->plaintext.keep &&
	       c->plaintext.skip > RECORD_CONTENT_MAX && !w->tcp_header.syn && !w->tcp_header.fin;
}

INLINE bool download_record(struct __sk_buff *skb, struct reply *reply, struct response_work *w)
{
	if (!download_is_next(reply, w))
		return false;

	struct connection *c = &reply->connection;
	u32 size = w->segment.end - w->segment.seq;
	u8 *header = w->wire.bytes, *type = header + RECORD_HEADER_SIZE;
	bool has_type = c->tls.version == TLS_1_3;

	if (size != record_header_size(c) + RECORD_CONTENT_MAX + has_type + AEAD_MAC_SIZE ||
	    !segment_is_intact(skb, &w->tcp) ||
	    bpf_skb_load_bytes(skb, w->segment.offset, header, RECORD_HEADER_SIZE) ||
	    header[0] != APPLICATION_DATA || header[1] != 3 ||
	    load_be16(header + 3) != size - RECORD_HEADER_SIZE)
		return false;
	if (has_type && (bpf_skb_load_bytes(skb, w->packet.end - RECORD_END_SIZE, type, 1) ||
			 !bulk_is_data(c, &w->request, RECORD_CONTENT_MAX, *type)))
		return false;
	c->tls.record.start = w->segment.seq;
	c->tls.record.end = c->stream.seen = c->stream.cursor = c->stream.released =
	    reply->delivery.given = w->segment.end;
	content_skip(&c->plaintext, RECORD_CONTENT_MAX);
	record_count(c);
	delivery_free(reply, w->segment.end);
	return true;
}

INLINE bool download_pass(struct __sk_buff *skb, struct connection *c, struct response_work *w)
{
	bool is_large =
	    takes(SHORTCUT_DOWNLOAD) && w->segment.end - w->segment.seq > RECORD_CONTENT_MAX;
	struct reply *reply = is_large ? reply_of(c) : NULL;
	bool passes = false;

	if (reply && connection_lock(&reply->connection, &c->key)) {
		passes = !response_has_new_swaps(reply, c->swaps) && download_record(skb, reply, w);
		reply_unlock(reply);
	}
	if (c->tls.bulk.is_download != passes)
		c->tls.bulk.is_download = passes;
	return passes;
}

// A download has no use for most, and each would take a cache line from the server's CPU. A few
// keep its sequence numbers from wrapping.
INLINE bool download_ignores_ack(const struct connection *c, u32 ack)
{
	return ONCE(c->tls.bulk.is_download) && ack & 0xf0000;
}
