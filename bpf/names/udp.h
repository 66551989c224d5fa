// DNS over UDP. A response is believed only if it matches a query that the pod sent a moment ago.
#pragma once

#include "learn.h"
#include "rewrite.h"

#define QUERY_LIFETIME (30 * NS_PER_S)

// datagram_read copies out the message of a datagram, and says whether its question concerns the
// pod.
GLOBAL bool datagram_read(struct __sk_buff *skb, struct packet *p, struct exchange *x)
{
	struct udphdr udp;

	if (!p || !x || bpf_skb_load_bytes(skb, p->transport, &udp, sizeof(udp)))
		return false;

	u64 length = bpf_ntohs(udp.len), present = p->end - p->transport;

	if (length > present && !p->is_fragment)
		return false;
	// A batch of datagrams in one packet has one header, and only the first is read.
	if (skb->gso_size)
		present = min(present, sizeof(udp) + skb->gso_size);
	present = min(min(present, length), sizeof(udp) + MESSAGE_SIZE);
	if (present < sizeof(udp) + HEADER_SIZE)
		return false;

	x->message.length = present - sizeof(udp);
	x->message.is_cut = present < length;
	return !bpf_skb_load_bytes(skb, p->transport + sizeof(udp), x->message.bytes,
				   at_most(x->message.length - 1, MESSAGE_SIZE - 1) + 1) &&
	       question_read(x->pod, &x->message, &x->question);
}

INLINE bool is_response(struct exchange *x)
{
	return message_u16(&x->message, HEADER_FLAGS) & FLAG_QR;
}

INLINE u64 question_fingerprint(struct exchange *x)
{
	return words_fingerprint(FINGERPRINT_QUESTION, x->question.name, x->question.type,
				 message_u16(&x->message, HEADER_ID));
}

INLINE u64 endpoints_fingerprint(u64 of, const struct addr *server, const struct addr *client,
				 __be16 port)
{
	of = address_fingerprint(FINGERPRINT_ENDPOINT, of, server);
	return address_fingerprint(FINGERPRINT_ENDPOINT, of ^ port, client);
}

// udp_query_sent records a query that the pod sends from a port to port 53.
GLOBAL int udp_query_sent(struct __sk_buff *skb, struct packet *p, u32 port)
{
	if (!p || !server_is_trusted(&p->destination))
		return VERDICT_NEXT;

	struct exchange *x = exchange_begin(pod_of_device(skb), &p->destination);

	// A query that brings its own answers could come back from a server that echoes it.
	if (!x || !datagram_read(skb, p, x) || is_response(x) ||
	    message_u16(&x->message, HEADER_ANCOUNT))
		return VERDICT_NEXT;

	u64 query = endpoints_fingerprint(question_fingerprint(x), &x->server, &p->source, port);

	if (!fact_add(x->pod, SHELF_QUERIES, query))
		exchange_report(x, REASON_NAMES_FULL);
	count(x->pod, REASON_DNS_QUERY);
	return VERDICT_NEXT;
}

// udp_response_sent records what the pod itself sends from port 53. A node that hairpins it may
// give it the source address of a trusted server.
GLOBAL int udp_response_sent(struct __sk_buff *skb, struct packet *p)
{
	if (!p)
		return VERDICT_NEXT;

	struct exchange *x = exchange_begin(pod_of_device(skb), &p->source);

	if (!x)
		return VERDICT_NEXT;
	// The later datagrams of a batch would leave unread.
	if (skb->gso_size) {
		count(x->pod, REASON_DNS_MALFORMED);
		return VERDICT_DROP;
	}
	if (datagram_read(skb, p, x) && is_response(x))
		fact_add(x->pod, SHELF_QUERIES, question_fingerprint(x));
	return VERDICT_NEXT;
}

// udp_response_received handles a datagram from port 53 to a port of the pod.
GLOBAL int udp_response_received(struct __sk_buff *skb, struct packet *p, u32 port)
{
	if (!p)
		return VERDICT_NEXT;

	struct exchange *x = exchange_begin(pod_of_device(skb), &p->source);

	if (!x || !datagram_read(skb, p, x) || !is_response(x))
		return VERDICT_NEXT;
	if (!server_is_trusted(&x->server)) {
		exchange_report(x, REASON_DNS_UNTRUSTED);
		return VERDICT_NEXT;
	}

	u64 question = question_fingerprint(x);
	u64 query = endpoints_fingerprint(question, &x->server, &p->destination, port);

	if (!fact_is_recent(x->pod, SHELF_QUERIES, query, QUERY_LIFETIME) ||
	    fact_is_recent(x->pod, SHELF_QUERIES, question, QUERY_LIFETIME)) {
		exchange_report(x, REASON_DNS_UNSOLICITED);
		return VERDICT_NEXT;
	}

	enum lesson lesson = response_learn(x);

	// A client passes over a malformed response and waits on.
	if (lesson != LESSON_MALFORMED)
		fact_remove(x->pod, SHELF_QUERIES, query);
	return lesson == LESSON_HOST_UPDATED ? response_rewrite(skb, x, p->transport)
					     : VERDICT_NEXT;
}
