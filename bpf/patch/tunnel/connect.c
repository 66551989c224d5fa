// The pod's requests for a tunnel, a line at a time.
#include "private.h"

#define HEAD_LINES_MAX 100
#define HTTP_PORT 80
#define LOOPBACK_NETWORK 127

static const struct tunnel empty_tunnel;

// connect_line_load puts the line at the cursor into the text ahead, which then has it without its
// CRLF.
GLOBAL enum step connect_line_load(struct __sk_buff *skb, struct connection *c,
				   struct secret_work *w)
{
	u32 i;

	if (!c || !w)
		return STEP_FAIL;

	struct text *text = &w->ahead.text;
	u32 have = min(c->stream.seen - c->stream.cursor, TEXT_MAX);

	for_range (i, 0, (have + RUN_MAX - 1) / RUN_MAX) {
		u32 at = i * RUN_MAX, length = min(have - at, RUN_MAX);

		if (!stream_read(skb, c, &w->tcp, c->stream.cursor + at, length))
			return STEP_FAIL;
		copy(text_at(text, at), &w->wire, length, RUN_MAX);
		// The last run may have ended in the CR.
		w->ahead.have = text_find_below(text, at ? at - 1 : 0, at + length, ' ');
		if (w->ahead.have + LENGTH("\r\n") <= at + length)
			return starts_with(text_at(text, w->ahead.have), "\r\n")
				   ? STEP_ON
				   : fail(w, REASON_TUNNEL_UNREAD);
	}
	return have < TEXT_MAX ? STEP_MORE : fail(w, REASON_TUNNEL_UNREAD);
}

INLINE bool authority_agrees(const struct connection *c, struct secret_work *w,
			     const struct tunnel *t, const struct authority *a)
{
	return (!a->port || a->port == c->destination.tunnel_port) &&
	       addr_equal(&a->address, &t->address) &&
	       names_equal(&w->host.name, &c->destination.name);
}

INLINE bool authority_is_loopback(const struct secret_work *w, const struct authority *a)
{
	const u8 *name = w->host.name.text;

	return addr_is_v4(&a->address)
		   ? bpf_ntohl(addr_v4(&a->address)) >> 24 == LOOPBACK_NETWORK
		   : starts_with(name, "localhost") && !name[LENGTH("localhost")];
}

// authority_is_proxy says that it could lead only to a trusted proxy, or to the proxy's own port on
// its loopback. Node's HTTP client gives that as the Host.
INLINE bool authority_is_proxy(const struct connection *c, struct secret_work *w,
			       const struct authority *a)
{
	u32 port = a->port ?: HTTP_PORT;

	return port == c->key.remote_port &&
	       (authority_is_loopback(w, a) ||
		proxy_is_trusted(c->key.pod, &a->address, port, &w->host.name));
}

// connect_field_colon gives the offset of the colon after a field's name, or 0.
GLOBAL u32 connect_field_colon(struct text *text, u32 length)
{
	u32 i;

	if (!text)
		return 0;
	for_range (i, 0, length) {
		u8 byte = *text_at(text, i);

		if (byte == ':')
			return i;
		if (!is_name_byte(byte))
			break;
	}
	return 0;
}

// connect_field_is_plain refuses a body, which proxies end in different places, and a Host that
// some would prefer to the request's target.
GLOBAL bool connect_field_is_plain(struct connection *c, struct secret_work *w,
				   const struct tunnel *t)
{
	if (!c || !w || !t)
		return false;

	struct text *text = &w->ahead.text;
	struct authority a = {};
	u32 end = w->ahead.have, colon = connect_field_colon(text, end),
	    value = text_skip_blanks(text, colon + 1, end);

	if (starts_with_any_case(text->bytes, "host:"))
		return authority_parse(w, &a, value, end) &&
		       (authority_agrees(c, w, t, &a) || authority_is_proxy(c, w, &a));
	if (starts_with_any_case(text->bytes, "content-length:"))
		return !text_number(text, value, end);
	return colon && !starts_with_any_case(text->bytes, "transfer-encoding:");
}

// tunnel_begin takes the first line of the stream.
GLOBAL enum step tunnel_begin(struct connection *c, struct secret_work *w)
{
	struct authority a = {};

	if (!c || !w)
		return STEP_FAIL;
	if (!connect_line_parse(w, &a, w->ahead.have))
		return fail(w, REASON_TUNNEL_UNREAD);
	if (!authority_has_secret(w, &a)) {
		name_notice(w, SIGN_OTHER_NAME);
		return fail(w, REASON_UNCOUNTED);
	}

	bool is_trusted = leads_to_proxy(c);

	copy(&c->destination.name, &w->host.name, NAME_SIZE, NAME_SIZE);
	if (!is_trusted)
		return fail(w, REASON_UNTRUSTED_PROXY);

	struct pod *pod = bpf_map_lookup_elem(&pods, &c->key.pod);

	if (!pod || pod_has_address(pod, &a.address))
		return fail(w, REASON_ROUTED_BACK);
	insert(&tunnels, &(struct tunnel_key){c->key.pod, c->id}, &empty_tunnel);

	struct tunnel *t = tunnel_of(c);

	if (!t)
		return fail(w, REASON_CONNECTIONS_FULL);
	t->address = a.address;
	t->requests = t->lines = 1;
	c->destination.tunnel_port = a.port;
	proxy_answer_begin(c);
	pod_count(c->key.pod, REASON_CONNECTION_FOLLOWED);
	return STEP_ON;
}

// connect_line_is_plain takes any later line.
GLOBAL bool connect_line_is_plain(struct connection *c, struct secret_work *w)
{
	struct tunnel *t = c ? tunnel_of(c) : NULL;
	struct authority a = {};

	if (!t || !w)
		return false;
	if (!t->lines++) {
		t->requests++;
		return connect_line_parse(w, &a, w->ahead.have) && authority_agrees(c, w, t, &a);
	}
	if (w->ahead.have)
		return t->lines <= HEAD_LINES_MAX && connect_field_is_plain(c, w, t);
	t->lines = 0;
	t->end = c->stream.cursor + LENGTH("\r\n");
	return true;
}

// tunnel_is_open also asks that the pod has had the whole answer, so that all which it acknowledges
// from here on is the host's.
INLINE bool tunnel_is_open(const struct secret_work *w, const struct tunnel *t)
{
	return ONCE(t->answer.state) == ANSWER_OPENED && t->answer.refusals + 1 == t->requests &&
	       !t->lines && !before(bpf_ntohl(w->tcp_header.ack_seq), t->answer.next);
}

GLOBAL bool tunnel_is_due(struct __sk_buff *skb, struct connection *c, struct secret_work *w)
{
	if (!c || !w)
		return false;
	if (is_tunnel(c)) {
		const struct tunnel *t = tunnel_of(c);

		return !t || !tunnel_is_open(w, t);
	}

	u32 length = min(c->stream.seen - c->stream.first, LENGTH(CONNECT_METHOD));

	return c->stream.cursor == c->stream.first &&
	       stream_read(skb, c, &w->tcp, c->stream.first, length) &&
	       !((load64(&w->wire) ^ load64(CONNECT_METHOD)) & first_bytes(length));
}

// connect_may_go_on is false between a request and its refusal.
GLOBAL bool connect_may_go_on(struct connection *c)
{
	const struct tunnel *t = c ? tunnel_of(c) : NULL;

	return t && (t->lines || ONCE(t->answer.refusals) == t->requests);
}

INLINE enum step tunnel_step(struct __sk_buff *skb, struct connection *c, struct secret_work *w)
{
	if (is_tunnel(c) && !connect_may_go_on(c))
		return fail(w, REASON_TUNNEL_UNREAD);

	enum step step = connect_line_load(skb, c, w);

	if (step != STEP_ON)
		return step;
	if (!is_tunnel(c))
		step = tunnel_begin(c, w);
	else if (!connect_line_is_plain(c, w))
		step = fail(w, REASON_TUNNEL_UNREAD);
	return step
		   ?: stream_pass(skb, c, &w->tcp,
				  c->stream.cursor + w->ahead.have + LENGTH("\r\n"));
}

INLINE u32 tunnel_start(const struct connection *c)
{
	const struct tunnel *t = is_tunnel(c) ? tunnel_of(c) : NULL;

	return t ? t->end : c->stream.first;
}

INLINE void tunnel_forget(const struct connection *c)
{
	if (unlikely(is_tunnel(c)))
		bpf_map_delete_elem(&tunnels, &(struct tunnel_key){c->key.pod, c->id});
}
