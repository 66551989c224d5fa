// DNS over TCP, from which addresses are learned but not rewritten.
//
// Whatever a trusted server sends on a connection that the pod opened is an answer to the pod, so
// queries are not read. The server's bytes are followed from the first: a pod that picks the
// segment size could make a segment start inside a TXT record that looks like a response.
#pragma once

#include "stream.h"
#include "udp.h"

#define STREAM_STEPS_MAX 4096
#define STREAM_WINDOW (1 << 20)

struct segment {
	u64 pod;
	u64 endpoints;
	struct tcphdr header;
	u32 data; // offset of the first byte that has not been consumed
	u32 end;
};

INLINE bool segment_read(struct __sk_buff *skb, const struct packet *p, struct segment *s)
{
	if (bpf_skb_load_bytes(skb, p->transport, &s->header, sizeof(s->header)))
		return false;
	s->pod = pod_of_device(skb);
	s->data = p->transport + s->header.doff * 4;
	s->end = p->end;
	return s->header.doff * 4 >= sizeof(s->header) && s->data <= s->end;
}

INLINE u64 handshake_fingerprint(const struct segment *s)
{
	return words_fingerprint(FINGERPRINT_HANDSHAKE, s->header.seq, s->header.ack_seq, 0);
}

// tcp_reply_sent is udp_response_sent for TCP: it records the pod's own SYN-ACKs from port 53.
INLINE void tcp_reply_sent(struct __sk_buff *skb, const struct packet *p)
{
	struct segment s;

	if (segment_read(skb, p, &s) && s.header.syn && s.header.ack)
		fact_add(s.pod, SHELF_QUERIES, handshake_fingerprint(&s));
}

// tcp_segment_sent watches the pod open and abort connections to port 53.
GLOBAL int tcp_segment_sent(struct __sk_buff *skb, struct packet *p)
{
	struct segment s;

	if (!p || !server_is_trusted(&p->destination) || !segment_read(skb, p, &s))
		return VERDICT_NEXT;
	s.endpoints = endpoints_fingerprint(0, &p->destination, &p->source, s.header.source);
	if (s.header.rst) {
		struct stream *stream = stream_at(s.pod, stream_find(s.pod, s.endpoints));

		if (stream)
			stream_close(stream, s.endpoints);
	} else if (s.header.syn && !s.header.ack &&
		   !stream_open(s.pod, s.endpoints, bpf_ntohl(s.header.seq), s.end - s.data)) {
		count(s.pod, REASON_NAMES_FULL);
	}
	return VERDICT_NEXT;
}

INLINE u32 frame_size(const struct stream *stream)
{
	if (stream->received < LENGTH_PREFIX_SIZE)
		return LENGTH_PREFIX_SIZE;
	return LENGTH_PREFIX_SIZE + (stream->frame[0] << 8 | stream->frame[1]);
}

INLINE void frame_learn(struct stream *stream, struct exchange *x)
{
	struct message *m = &x->message;

	m->length = min(stream->received - LENGTH_PREFIX_SIZE, MESSAGE_SIZE);
	m->is_cut = stream->received > STREAM_FRAME_SIZE;
	bpf_probe_read_kernel(m->bytes, at_most(m->length, MESSAGE_SIZE),
			      &stream->frame[LENGTH_PREFIX_SIZE]);
	if (question_read(x->pod, m, &x->question) && is_response(x))
		response_learn(x);
}

// stream_step consumes some of a segment, and learns from the frame that this completes.
GLOBAL bool stream_step(struct __sk_buff *skb, struct segment *s, struct stream *stream,
			struct exchange *x)
{
	if (!s || !stream || !x)
		return false;

	u64 size = min(min(frame_size(stream) - stream->received, s->end - s->data), STREAM_STEP);
	// Bytes past STREAM_FRAME_SIZE land in the spare room behind it.
	u8 *to = &stream->frame[at_most(stream->received, STREAM_FRAME_SIZE)];

	if (!size || bpf_skb_load_bytes(skb, s->data, to, at_most(size - 1, STREAM_STEP - 1) + 1))
		return false;
	s->data += size;
	stream->next += size;
	stream->received += size;
	if (stream->received == frame_size(stream)) {
		frame_learn(stream, x);
		stream->received = 0;
	}
	return true;
}

INLINE void stream_accept(struct stream *stream, const struct segment *s)
{
	u32 acknowledged = bpf_ntohl(s->header.ack_seq) - stream->syn - 1;

	if (!s->header.syn || !s->header.ack || acknowledged > stream->syn_data)
		return;
	if (fact_is_recent(s->pod, SHELF_QUERIES, handshake_fingerprint(s), QUERY_LIFETIME)) {
		count(s->pod, REASON_DNS_UNSOLICITED);
		stream_close(stream, s->endpoints);
		return;
	}
	stream->next = bpf_ntohl(s->header.seq) + 1;
	stream->received = 0;
	stream->accepted = s->endpoints;
}

GLOBAL int stream_receive(struct __sk_buff *skb, struct segment *s, struct stream *stream,
			  struct exchange *x)
{
	if (!s || !stream || stream->endpoints != s->endpoints)
		return VERDICT_NEXT;
	if (s->header.rst) {
		stream_close(stream, s->endpoints);
		return VERDICT_NEXT;
	}
	if (stream->accepted != s->endpoints)
		stream_accept(stream, s);
	if (stream->accepted != s->endpoints)
		return VERDICT_NEXT;

	u32 seen = stream->next - (bpf_ntohl(s->header.seq) + s->header.syn);
	u32 length = s->end - s->data;

	// The pod would keep early bytes, and they would never pass here again.
	if (seen > length)
		return length && -seen < STREAM_WINDOW ? VERDICT_DROP : VERDICT_NEXT;

	stream->used = bpf_ktime_get_boot_ns();
	s->data += seen;
	repeat (STREAM_STEPS_MAX)
		if (!stream_step(skb, s, stream, x))
			break;
	if (s->header.fin || s->data != s->end)
		stream_close(stream, s->endpoints);
	return VERDICT_NEXT;
}

// tcp_segment_received handles a segment from port 53. It is inline because the calls below it
// already nest as deep as older kernels allow.
INLINE int tcp_segment_received(struct __sk_buff *skb, const struct packet *p)
{
	struct segment s;

	if (!server_is_trusted(&p->source) || !segment_read(skb, p, &s))
		return VERDICT_NEXT;
	s.endpoints = endpoints_fingerprint(0, &p->source, &p->destination, s.header.dest);

	struct stream *stream = stream_at(s.pod, stream_find(s.pod, s.endpoints));

	if (!stream)
		return VERDICT_NEXT;
	// The later fragments cannot be told from any other, so the stream is lost.
	if (p->is_fragment) {
		stream_close(stream, s.endpoints);
		return VERDICT_NEXT;
	}
	if (__sync_val_compare_and_swap(&stream->busy, 0, 1))
		return s.data == s.end && !s.header.syn ? VERDICT_NEXT : VERDICT_DROP;

	int verdict = stream_receive(skb, &s, stream, exchange_begin(s.pod, &p->source));

	__sync_lock_test_and_set(&stream->busy, 0);
	return verdict;
}
