// Noticing which host a connection that is not followed leads to, by a CONNECT to a proxy that is
// not trusted, or by a ClientHello. Only the segment with which either starts is read.
#include "private.h"

// A longer segment is taken for part of an upload, and not read.
#define NOTICED_MAX 4096

GLOBAL int name_notice(struct secret_work *w, enum sign sign)
{
	if (w)
		sighting_note(
		    w->key.pod, sign,
		    &(struct subject){0, &w->key.remote, &w->host.name, w->key.remote_port});
	return 0;
}

GLOBAL int tunnel_report(struct __sk_buff *skb, struct secret_work *w, u32 length)
{
	struct authority a = {};

	if (!w)
		return 0;

	struct text *text = &w->ahead.text;
	u32 have = at_most(length - 1, RUN_MAX - 1) + 1;

	if (bpf_skb_load_bytes(skb, w->segment.offset, text->bytes, have) ||
	    !connect_line_parse(w, &a, text_find_below(text, 0, have, ' ')))
		return 0;
	if (!authority_has_secret(w, &a))
		return name_notice(w, SIGN_OTHER_NAME);
	if (!proxy_is_trusted(&w->key, NULL))
		report_fault(
		    w->key.pod, REASON_UNTRUSTED_PROXY,
		    &(struct subject){0, &w->key.remote, &w->host.name, w->key.remote_port});
	return 0;
}

// hello_notice is for a segment whose first bytes are in the wire buffer.
GLOBAL int hello_notice(struct __sk_buff *skb, struct secret_work *w, u32 length)
{
	if (!w)
		return 0;

	struct text *text = &w->ahead.text;
	u32 size = load_be16(&w->wire.bytes[3]),
	    have = at_most(length - RECORD_HEADER_SIZE - 1, NOTICED_MAX - 1) + 1;

	if (size > NOTICED_MAX ||
	    bpf_skb_load_bytes(skb, w->segment.offset + RECORD_HEADER_SIZE, text->bytes, have))
		return 0;
	// What the buffer held before must not be taken for a name.
	if (have < size)
		text_fill(text, have, size, 0);
	hello_parse(&w->tls, size);
	if (!w->hello.name_length)
		return 0;
	copy(&w->host.name, &w->hello.name, NAME_SIZE, NAME_SIZE);
	return name_notice(w, authority_has_secret(w, &(struct authority){}) ? SIGN_UNFOLLOWED_HELLO
									     : SIGN_OTHER_NAME);
}

INLINE void tunnel_notice(struct __sk_buff *skb, struct secret_work *w)
{
	u32 length = w->segment.end - w->segment.seq;
	const u8 *start = w->wire.bytes;

	if (length <= LENGTH(CONNECT_METHOD) || length > NOTICED_MAX ||
	    bpf_skb_load_bytes(skb, w->segment.offset, &w->wire, LENGTH(CONNECT_METHOD)))
		return;
	if (unlikely(starts_with(start, CONNECT_METHOD)))
		tunnel_report(skb, w, length);
	else if (unlikely(start[0] == HANDSHAKE) && start[1] == 3 &&
		 start[RECORD_HEADER_SIZE] == CLIENT_HELLO)
		hello_notice(skb, w, length);
}
