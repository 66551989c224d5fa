// Telling of a tunnel to a secret's host through a proxy that is not trusted. Its connection is not
// followed, so the request is noticed only if its first line is whole in one segment.
#include "private.h"

// A longer segment is taken for part of an upload, and not read.
#define NOTICED_MAX 4096

GLOBAL int tunnel_report(struct __sk_buff *skb, struct secret_work *w, u32 length)
{
	struct authority a = {};

	if (!w)
		return 0;

	struct text *text = &w->ahead.text;
	u32 have = at_most(length - 1, RUN_MAX - 1) + 1;

	if (!bpf_skb_load_bytes(skb, w->segment.offset, text->bytes, have) &&
	    connect_line_parse(w, &a, text_find_below(text, 0, have, ' ')) &&
	    authority_has_secret(w, &a) && !proxy_is_trusted(&w->key, NULL))
		report(w->key.pod, REASON_UNTRUSTED_PROXY,
		       &(struct subject){0, &w->key.remote, &w->host.name, w->key.remote_port});
	return 0;
}

INLINE void tunnel_notice(struct __sk_buff *skb, struct secret_work *w)
{
	u32 length = w->segment.end - w->segment.seq;

	if (length > LENGTH(CONNECT_METHOD) && length <= NOTICED_MAX &&
	    !bpf_skb_load_bytes(skb, w->segment.offset, &w->wire, LENGTH(CONNECT_METHOD)) &&
	    unlikely(starts_with(w->wire.bytes, CONNECT_METHOD)))
		tunnel_report(skb, w, length);
}
