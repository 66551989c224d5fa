// Whether the server answers in TLS.
#include "private.h"

// The ServerHello is at the start of the server's stream, or one byte into it, after PostgreSQL's
// answer. In a tunnel, that stream starts after the proxy's answers.
GLOBAL bool server_hello_look(struct __sk_buff *skb, struct connection *c, const struct tcphdr *tcp,
			      const struct packet *p)
{
	u8 start[RECORD_HEADER_SIZE + 1];

	if (!c || !tcp || !p)
		return true;

	u32 seq = bpf_ntohl(tcp->seq) + tcp->syn, offset = p->transport + 4 * tcp->doff;

	if (tcp->syn && (!is_tunnel(c) || !c->stream.server_first)) {
		c->stream.server_first = seq;
		proxy_answer_begin(c);
	}
	if (is_tunnel(c) && !proxy_answer_read(skb, c, seq, offset, p->end))
		return false;
	if (seq - c->stream.server_first <= 1 &&
	    !bpf_skb_load_bytes(skb, offset, start, sizeof(start)))
		c->stream.server_hello = start[0] == HANDSHAKE && start[1] == 3 &&
					 start[RECORD_HEADER_SIZE] == SERVER_HELLO;
	return true;
}
