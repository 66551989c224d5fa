// Where a value may go. Each swap asks policy_refusal.
#include "private.h"

INLINE bool secret_allows_place(const struct secret *secret, const struct parser *p)
{
	if (secret->places & ((p->place & ~PLACE_NAMED_HEADER) | PLACE_ANYWHERE))
		return true;
	if (!(secret->places & p->place & PLACE_NAMED_HEADER))
		return false;
	for (u32 i = 0; i < SECRET_HEADERS_MAX && i < secret->header_count; i++)
		if (secret->headers[i] == p->name_id)
			return true;
	return false;
}

INLINE bool parser_is_http(const struct parser *p)
{
	return p->protocol != PROTOCOL_OTHER && p->protocol != PROTOCOL_LOGIN;
}

GLOBAL enum reason place_refusal(struct connection *c, struct secret_work *w,
				 const struct secret *secret)
{
	if (!c || !w)
		return REASON_WRONG_HOST;

	const struct parser *p = &c->parser;
	struct match *match = &w->match;
	bool is_http = parser_is_http(p);

	if (secret) {
		enum host_verdict verdict = secret_host_verdict(c, w, secret);

		match->needs_host = verdict != HOST_ANY && is_http;
		if (verdict == HOST_REFUSED)
			return REASON_WRONG_HOST;
		if (!secret_allows_port(c, secret))
			return REASON_WRONG_PORT;
	}
	if (p->request.echoes)
		return REASON_ECHO_REQUEST;
	if (secret && !secret_allows_place(secret, p))
		return p->place == PLACE_URL	      ? REASON_IN_URL
		       : p->place == PLACE_BODY	      ? REASON_IN_BODY
		       : is_http		      ? REASON_IN_OTHER_HEADER
		       : secret->places & PLACE_LOGIN ? REASON_OUTSIDE_LOGIN
						      : REASON_NOT_HTTP;
	if (match->needs_host && (p->request.host ?: p->request.host_ahead) != HOST_AGREES)
		return REASON_WRONG_HOST_HEADER;
	return 0;
}

// policy_refusal gives the reason why the secret may not be swapped at the parser's place, or 0.
//
// There is no secret for a value in the HPACK table that the connection had no room to list, or
// whose secret was replaced during this packet. Its host, port and place were allowed, and cannot
// have changed. But it may have rules on requests, if any secret for this host has.
INLINE enum reason policy_refusal(struct connection *c, struct secret_work *w,
				  const struct secret *secret)
{
	enum reason reason = place_refusal(c, w, secret);

	if (reason || likely(secret ? !(secret->places & PLACE_RULED) : !lines_are_wanted(c)))
		return reason;
	if (!secret)
		return w->match.secret ? REASON_SECRET_CHANGED : REASON_REQUEST_AMBIGUOUS;
	return parser_is_http(&c->parser) ? allow_refusal(c, w) : REASON_REQUEST_NOT_ALLOWED;
}
