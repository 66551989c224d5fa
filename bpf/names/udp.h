// DNS over UDP. A response is believed only if it matches a query that the pod sent a moment ago.
#pragma once

#include "learn.h"
#include "rewrite.h"
#include "sent.h"

// datagram_read copies out the message of a datagram, and says whether its question concerns the
// pod.
GLOBAL bool datagram_read(struct __sk_buff *skb, const struct packet *p, const struct udphdr *udp,
			  struct exchange *x)
{
	if (!p || !udp || !x)
		return false;

	u64 length = bpf_ntohs(udp->len), present = p->end - p->transport;

	if (length > present && !p->is_fragment)
		return false;
	// A batch of datagrams in one packet has one header, and only the first is read.
	if (skb->gso_size)
		present = min(present, sizeof(*udp) + skb->gso_size);
	present = min(min(present, length), sizeof(*udp) + MESSAGE_SIZE);
	if (present < sizeof(*udp) + HEADER_SIZE)
		return false;

	x->message.length = present - sizeof(*udp);
	x->message.is_cut = present < length;
	return !bpf_skb_load_bytes(skb, p->transport + sizeof(*udp), x->message.bytes,
				   at_most(x->message.length - 1, MESSAGE_SIZE - 1) + 1) &&
	       question_read(x->pod, &x->message, &x->question);
}

GLOBAL u64 question_fingerprint(struct exchange *x)
{
	if (!x)
		return 0;

	u32 id = message_u16(&x->message, HEADER_ID);

	return fingerprint_of(FINGERPRINT_QUESTION, id << 16 | x->question.type, x->question.name);
}

// udp_query_sent records a query that the pod sends to port 53.
INLINE void udp_query_sent(struct __sk_buff *skb, const struct packet *p, const struct udphdr *udp,
			   u64 pod)
{
	if (!server_is_trusted(&p->destination))
		return;

	struct exchange *x = exchange_begin(pod, &p->destination);

	// A query that brings its own answers could come back from a server that echoes it.
	if (!x || !datagram_read(skb, p, udp, x) || is_response(x) ||
	    message_u16(&x->message, HEADER_ANCOUNT))
		return;

	u64 query =
	    endpoints_fingerprint(question_fingerprint(x), &x->server, &p->source, udp->source);

	if (!sent_add(x->pod, query))
		exchange_report(x, REASON_NAMES_FULL);
	count(x->pod, REASON_DNS_QUERY);
}

// udp_response_sent records what the pod itself sends from port 53, and says whether it may leave.
// A node that hairpins it may give it the source address of a trusted server.
INLINE bool udp_response_sent(struct __sk_buff *skb, const struct packet *p,
			      const struct udphdr *udp, struct exchange *x)
{
	if (!x)
		return true;
	// The later datagrams of a batch would leave unread.
	if (skb->gso_size) {
		count(x->pod, REASON_DNS_MALFORMED);
		return false;
	}
	if (datagram_read(skb, p, udp, x) && is_response(x))
		sent_add(x->pod, question_fingerprint(x));
	return true;
}

INLINE bool udp_header_read(struct __sk_buff *skb, const struct packet *p, struct udphdr *udp)
{
	return !p->is_later_fragment && !bpf_skb_load_bytes(skb, p->transport, udp, sizeof(*udp));
}

// dns_datagram_sent gives the verdict on any UDP datagram that a pod sends.
GLOBAL int dns_datagram_sent(struct __sk_buff *skb, const struct packet *p, u64 pod)
{
	struct udphdr udp;

	if (!p || !udp_header_read(skb, p, &udp))
		return VERDICT_NEXT;
	if (udp.source == bpf_htons(DNS_PORT) &&
	    !udp_response_sent(skb, p, &udp, exchange_begin(pod, &p->source)))
		return VERDICT_DROP;
	if (udp.dest == bpf_htons(DNS_PORT))
		udp_query_sent(skb, p, &udp, pod);
	return VERDICT_NEXT;
}

// dns_datagram_received gives the verdict on any UDP datagram that comes to a pod from outside.
GLOBAL int dns_datagram_received(struct __sk_buff *skb, const struct packet *p, u64 pod)
{
	struct udphdr udp;

	if (!p || !udp_header_read(skb, p, &udp) || udp.source != bpf_htons(DNS_PORT))
		return VERDICT_NEXT;

	struct exchange *x = exchange_begin(pod, &p->source);

	if (!x)
		return VERDICT_NEXT;
	if (!datagram_read(skb, p, &udp, x) || !is_response(x)) {
		// With no answer it is likely a search domain's.
		if (x->question.is_unrelated && message_u16(&x->message, HEADER_ANCOUNT))
			exchange_sign(x, SIGN_OTHER_NAME);
		return VERDICT_NEXT;
	}
	if (!server_is_trusted(&x->server)) {
		exchange_report(x, REASON_DNS_UNTRUSTED);
		return VERDICT_NEXT;
	}

	u64 question = question_fingerprint(x);
	u64 query = endpoints_fingerprint(question, &x->server, &p->destination, udp.dest);
	struct sent_list *sent = sent_list_of(x->pod);
	struct sent *open = sent_find(sent, query);

	if (!open || sent_find(sent, question)) {
		exchange_report(x, REASON_DNS_UNSOLICITED);
		return VERDICT_NEXT;
	}

	if (x->question.match == MATCH_EXACT &&
	    (message_u16(&x->message, HEADER_FLAGS) & FLAG_RCODE) == RCODE_NAME_ERROR)
		exchange_sign(x, SIGN_NO_SUCH_HOST);

	enum response response = response_read(x);

	// A client passes over a malformed response and waits on.
	if (response != RESPONSE_MALFORMED)
		sent_withdraw(open, query);
	if (response < RESPONSE_NO_HOST)
		return VERDICT_NEXT;
	answer_learn(x);
	if (response == RESPONSE_HOST && virtual_ips_get(x))
		return response_rewrite(skb, x, p->transport);
	return VERDICT_NEXT;
}
