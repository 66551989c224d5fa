// Noticing which host a connection that is not followed leads to: by a CONNECT to a proxy that is
// not trusted, by a request that gives a proxy a whole URL, or by a ClientHello. Only the segment
// with which each starts is read.
#include "private.h"

// A longer ClientHello is not read.
#define NOTICED_MAX 4096

#define URL_START " https://"
#define NOTICED_START 16 // enough for a method and that

GLOBAL int name_notice(struct secret_work *w, enum sign sign)
{
	if (w)
		sighting_note(
		    w->key.pod, sign,
		    &(struct subject){0, &w->key.remote, &w->host.name, w->key.remote_port});
	return 0;
}

INLINE bool ends_request_line(struct text *text, u32 end)
{
	return end > LENGTH(" HTTP/1.1") &&
	       starts_with(text_at(text, end - LENGTH(" HTTP/1.1")), " HTTP/1.") &&
	       *text_at(text, end) == '\r';
}

// url_authority_end gives 0 if it has none before `to`.
INLINE u32 url_authority_end(struct text *text, u32 from, u32 to)
{
	u32 i;

	for_range (i, from, to) {
		u8 byte = *text_at(text, i);

		if (byte == '/' || byte == '?' || byte == ' ')
			return i;
	}
	return 0;
}

// target_notice reads the host of a URL's authority at that offset, or with 0 that of a CONNECT. It
// says whether that is a secret's.
INLINE bool target_notice(struct __sk_buff *skb, struct secret_work *w, u32 url)
{
	struct authority a = {};
	struct text *text = &w->ahead.text;
	u32 have = at_most(w->segment.end - w->segment.seq - 1, RUN_MAX - 1) + 1;

	if (bpf_skb_load_bytes(skb, w->segment.offset, text->bytes, have))
		return false;

	u32 end = text_find_below(text, 0, have, ' ');

	// Other protocols have a word and a URL too. The end of a long line is not seen.
	if (url && end < RUN_MAX && !ends_request_line(text, end))
		return false;
	if (url)
		end = url_authority_end(text, url, end);
	if (end <= url ||
	    !(url ? authority_parse(w, &a, url, end) : connect_line_parse(w, &a, end)))
		return false;
	if (authority_has_secret(w, &a))
		return true;
	name_notice(w, SIGN_OTHER_NAME);
	return false;
}

GLOBAL int tunnel_report(struct __sk_buff *skb, struct secret_work *w, u32 url)
{
	if (!w || !target_notice(skb, w, url) ||
	    (!url && proxy_is_trusted(w->key.pod, &w->key.remote, w->key.remote_port, NULL)))
		return 0;

	enum reason reason = url ? REASON_NO_TUNNEL : REASON_UNTRUSTED_PROXY;
	struct subject subject = {0, &w->key.remote, &w->host.name, w->key.remote_port};

	report_fault(w->key.pod, reason, &subject);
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

// notice_load puts the segment's start into the wire buffer.
INLINE bool notice_load(struct __sk_buff *skb, struct secret_work *w)
{
	return w->segment.end - w->segment.seq > NOTICED_START &&
	       !bpf_skb_load_bytes(skb, w->segment.offset, &w->wire, NOTICED_START);
}

INLINE void url_notice_loaded(struct __sk_buff *skb, struct secret_work *w)
{
	u32 space = first_marked(bytes_below(load64(&w->wire), 'A'));

	if (unlikely(starts_with(run_at(&w->wire, space), URL_START)))
		tunnel_report(skb, w, space + LENGTH(URL_START));
}

INLINE void url_notice(struct __sk_buff *skb, struct secret_work *w)
{
	if (notice_load(skb, w))
		url_notice_loaded(skb, w);
}

INLINE void tunnel_notice(struct __sk_buff *skb, struct secret_work *w)
{
	u32 length = w->segment.end - w->segment.seq;
	const u8 *start = w->wire.bytes;

	if (!notice_load(skb, w) || likely(start[0] == APPLICATION_DATA))
		return;
	if (unlikely(starts_with(start, CONNECT_METHOD)))
		tunnel_report(skb, w, 0);
	else if (start[0] != HANDSHAKE)
		url_notice_loaded(skb, w);
	else if (start[1] == 3 && start[RECORD_HEADER_SIZE] == CLIENT_HELLO &&
		 length <= NOTICED_MAX)
		hello_notice(skb, w, length);
}
