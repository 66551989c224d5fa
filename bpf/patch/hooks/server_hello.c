// Whether the server answers in TLS.
#include "private.h"

// The ServerHello is at the start of the server's stream, or one byte into it, after PostgreSQL's
// answer.
GLOBAL int server_hello_look(struct __sk_buff *skb, struct connection *c, u32 seq, bool is_syn,
			     u32 offset)
{
	u8 start[RECORD_HEADER_SIZE + 1];

	if (!c)
		return 0;
	if (is_syn)
		c->stream.server_first = seq;
	if (seq - c->stream.server_first <= 1 &&
	    !bpf_skb_load_bytes(skb, offset, start, sizeof(start)))
		c->stream.server_hello = start[0] == HANDSHAKE && start[1] == 3 &&
					 start[RECORD_HEADER_SIZE] == SERVER_HELLO;
	return 0;
}
