// A reply's entry, which lives as long as its connection's.
#include "private.h"

#define REPLY_WIPED (sizeof(struct reply) - offsetof(struct connection, stage))

static const struct reply empty_reply;

GLOBAL int reply_create(struct connection *c, struct request_work *w)
{
	if (!c || !w || !(c->destination.places & PLACE_RESPONSE))
		return 0;

	struct reply *reply =
	    insert(&reply_streams, &(struct reply_key){c->key.pod, c->id}, &empty_reply)
		? reply_of(c)
		: NULL;

	if (!reply)
		return connection_report(c, REASON_RESPONSE_UNREAD, 0);
	reply->connection.key = c->key;
	reply->connection.id = c->id | REPLY_ID;
	copy(&reply->connection.destination.name, &c->destination.name, NAME_SIZE, NAME_SIZE);
	reply->connection.destination.tunnel_port = c->destination.tunnel_port;
	delivery_begin(reply, bpf_ntohl(w->tcp_header.ack_seq));
	// A ClientHello that comes with the SYN acknowledges nothing.
	ONCE(reply->connection.stage) = w->tcp_header.ack ? STAGE_CLEARTEXT : STAGE_SYN;
	return 0;
}

INLINE void reply_note_ack(const struct connection *c, const struct tcphdr *tcp)
{
	struct reply *reply = tcp->ack && tcp->urg_ptr != OWN_ACK_MARK ? reply_of(c) : NULL;
	u32 ack = bpf_ntohl(tcp->ack_seq);

	if (reply && before(ONCE(reply->connection.stream.acked), ack))
		reply->connection.stream.acked = ack;
}

GLOBAL int reply_forget(struct reply *reply)
{
	if (!reply)
		return 0;

	struct connection *c = &reply->connection;

	edit_end(c);
	key_wait_end(c);
	tails_forget(reply);
	if (reply->delivery.blocks)
		early_free(reply, reply->delivery.early_end);
	wipe(&c->tls.cipher, sizeof(c->tls.cipher), sizeof(c->tls.cipher));
	return 0;
}

// reply_delete fails while another CPU holds the lock, and that one calls it again when it lets go.
GLOBAL int reply_delete(struct reply *reply)
{
	struct connection *c = reply ? &reply->connection : NULL;

	if (!c || !connection_try_lock(c))
		return 0;
	if (!c->closing) {
		connection_unlock(c);
		return 0;
	}
	reply_forget(reply);
	patterns_forget(reply);
	resend_free_all(c);
	// It stays locked, for whoever has already looked it up.
	wipe(&c->stage, REPLY_WIPED, REPLY_WIPED);
	bpf_map_delete_elem(&reply_streams, &(struct reply_key){c->key.pod, c->id & ~REPLY_ID});
	return 0;
}

INLINE void reply_close(const struct connection *c)
{
	struct reply *reply = reply_of(c);

	if (!reply)
		return;
	__sync_lock_test_and_set(&reply->connection.closing, 1);
	reply_delete(reply);
}

INLINE void reply_unlock(struct reply *reply)
{
	connection_unlock(&reply->connection);
	if (unlikely(ONCE(reply->connection.closing)))
		reply_delete(reply);
}
