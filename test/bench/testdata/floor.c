// The least that must be done to a packet for BPF to swap a value in its TLS records.
//
// It decrypts a request's head, looks once at each word of it, and writes it back. It does the same
// with a response's head and 4 KiB of its body, without writing. Of a record in a large
// body it reads the header and the content type, or all if the body is searched. It finds no pod,
// connection or secret, takes no lock, keeps nothing for a resend, corrects no MAC and changes no
// byte.
#include "common/license.h"
#include "common/packet.h"
#include "common/reproducible.h"
#include "patch/crypto/aead.h"
#include "patch/layout/tls.h"

#define APPLICATION_DATA 23
#define HEADER_SIZE 5
#define FULL_RECORD (HEADER_SIZE + RECORD_CONTENT_MAX + 1 + AEAD_MAC_SIZE)
#define REQUEST_MIN 64 // a shorter record cannot hold the credential
#define REQUEST_MAX 1536
#define REQUEST_READ 448
#define RESPONSE_MAX 9000
#define RESPONSE_READ (256 + 4096)
#define PIECE 4096

// Each reads what the one before it does, and more.
enum reading {
	READS_NOTHING,
	READS_REQUESTS,
	READS_RESPONSES,
	READS_BODIES
};

const volatile enum reading reads;

struct scratch {
	u64 records;
	u64 findings; // so that the compiler leaves the work in
	u8 wire[RESPONSE_READ + 8] ALIGNED;
	struct cipher cipher;
	struct cipher_stream stream;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, struct scratch);
} scratches SEC(".maps");

GLOBAL int read_start(struct __sk_buff *skb, struct scratch *s, u32 offset, u32 length)
{
	u64 size = at_most(length - 1, RESPONSE_READ - 1) + 1, line_ends = 0;

	if (!s || bpf_skb_load_bytes(skb, offset, s->wire, size) ||
	    (s->wire[0] != APPLICATION_DATA && reads != READS_BODIES))
		return 0;
	cipher_stream(&s->cipher, s->records++, 0,
		      (length - HEADER_SIZE - AEAD_MAC_SIZE - 1) / KEYSTREAM_UNIT + 1, &s->stream);
	NO_UNROLL
	for (u64 at = 0; at < size; at += sizeof(u64))
		line_ends |= bytes_below(load64(s->wire + at) ^ load64(s->stream.bytes + at), ' ');
	s->findings += line_ends;
	return 1;
}

// The type is encrypted, which takes a block for each record. They are cheapest in batches.
GLOBAL int read_record(struct __sk_buff *skb, struct scratch *s, u32 offset)
{
	if (!s)
		return 0;
	if (s->records++ % BULK_BATCH == 0)
		cipher_stream(&s->cipher, s->records, 0, BULK_BATCH / 2, &s->stream);
	bpf_skb_load_bytes(skb, offset, s->wire, HEADER_SIZE);
	return bpf_skb_load_bytes(skb, offset + FULL_RECORD - AEAD_MAC_SIZE - 1, s->wire, 1);
}

INLINE int read_packet(struct __sk_buff *skb, const bool is_reply)
{
	if (reads < (is_reply ? READS_RESPONSES : READS_REQUESTS))
		return VERDICT_NEXT;

	struct scratch *s = bpf_map_lookup_elem(&scratches, &(u32){0});
	struct packet p;
	struct tcphdr tcp;
	u32 i;

	if (!s || !packet_parse(skb, &p) || p.protocol != IPPROTO_TCP ||
	    !packet_load(skb, p.transport, &tcp, sizeof(tcp)))
		return VERDICT_NEXT;

	u32 offset = p.transport + 4 * tcp.doff, length = p.end - offset;

	if (length < REQUEST_MIN)
		return VERDICT_NEXT;
	if (s->cipher.kind == CIPHER_NONE)
		cipher_init(&s->cipher, CIPHER_AES_128_GCM, &(struct aes_key){});
	if (reads == READS_BODIES && !is_reply && length > REQUEST_MAX)
		for_range (i, 0, length / PIECE)
			read_start(skb, s, offset + i * PIECE, PIECE);
	else if (length > (is_reply ? RESPONSE_MAX : REQUEST_MAX))
		for_range (i, 0, length / FULL_RECORD)
			read_record(skb, s, offset + i * FULL_RECORD);
	else if (is_reply)
		read_start(skb, s, offset, min(length, RESPONSE_READ));
	else if (read_start(skb, s, offset, min(length, REQUEST_READ)))
		bpf_skb_store_bytes(skb, offset, s->wire, REQUEST_MIN, 0);
	return VERDICT_NEXT;
}

SEC("tcx/ingress")
int patch(struct __sk_buff *skb)
{
	return read_packet(skb, false);
}

SEC("tcx/ingress")
int replies(struct __sk_buff *skb)
{
	return read_packet(skb, true);
}
