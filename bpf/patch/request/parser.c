// Which protocol a connection speaks, and driving that protocol's parser.
#include "private.h"

// Enough to read the framing between two pieces of a body that is skipped.
#define FRAMING_WANT 16
#define BODY_START_WANT 144
#define HEAD_WANT_MAX 4096
#define BODY_SEARCH_WANT 4096

// protocol_detect looks at the first bytes. It consumes them if they are HTTP.
GLOBAL enum step protocol_detect(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct parser *p = &c->parser;
	bool anywhere = c->destination.places & PLACE_ANYWHERE;

	if (ahead_left(&w->tls) > LENGTH("PRI ") && starts_with(ahead_here(&w->tls), "PRI *")) {
		if (ahead_left(&w->tls) < LENGTH(HTTP2_PREFACE))
			return STEP_MORE;
		if (!starts_with(ahead_here(&w->tls), HTTP2_PREFACE))
			return fail(w, REASON_HTTP_MALFORMED);
		w->ahead.at += LENGTH(HTTP2_PREFACE);
		p->left = 0;
		p->protocol = PROTOCOL_HTTP2;
		return STEP_ON;
	}

	enum step step = http1_method(c, w);

	if (step == STEP_ON)
		p->protocol = PROTOCOL_HTTP1;
	if (step == STEP_MORE && anywhere &&
	    placeholder_find(c, &w->ahead.text, 0, w->ahead.have, true) < w->ahead.have)
		return STEP_HOLD;
	if (step != STEP_FAIL || w->failure != REASON_NOT_HTTP ||
	    !(c->destination.places & (PLACE_LOGIN | PLACE_ANYWHERE)))
		return step;
	return login_begin(c, ahead_here(&w->tls)[0]);
}

INLINE enum step parser_step(struct connection *c, struct request_work *w)
{
	struct parser *p = &c->parser;

	if (!p->left)
		return p->protocol == PROTOCOL_HTTP2   ? http2_framing(c, w)
		       : p->protocol == PROTOCOL_LOGIN ? login_framing(c, w)
						       : http1_framing(c, w);
	if (p->opaque)
		return take_opaque(c, &w->framing);
	switch (p->protocol) {
	case PROTOCOL_HTTP1:
		return http1_content(c, w);
	case PROTOCOL_HTTP2:
		return http2_content(c, w);
	case PROTOCOL_OTHER:
	case PROTOCOL_LOGIN:
		return login_content(c, w);
	default:
		return ahead_left(&w->tls) ? protocol_detect(c, w) : STEP_MORE;
	}
}

GLOBAL enum step parser_run(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	enum step step = STEP_ON;

	repeat (8 * TEXT_MAX) {
		step = parser_step(c, w);
		if (step != STEP_ON && step != STEP_AGAIN)
			break;
	}
	// Or the compiler computes the result from a register that the verifier finds unset.
	barrier_var(step);
	return step == STEP_ON || step == STEP_AGAIN ? fail(w, REASON_HTTP_MALFORMED) : step;
}

// head_left takes an HTTP/1.1 head to be as long as the last, until it has proved longer.
INLINE u32 head_left(const struct connection *c)
{
	const struct parser *p = &c->parser;
	u32 read = (u32)c->plaintext.position - p->request.start;

	return p->state == HTTP1_METHOD || p->state == HTTP1_BODY || read > p->head_length
		   ? p->head_length
		   : p->head_length - read;
}

INLINE u32 parser_want(const struct connection *c)
{
	const struct parser *p = &c->parser;
	bool in_body = p->protocol == PROTOCOL_HTTP2
			   ? !c->http2.in_block && c->http2.body_open
			   : p->state == HTTP1_BODY && (p->left || p->request.chunked);

	if (!in_body && p->head_length)
		return min(head_left(c) + BODY_START_WANT, HEAD_WANT_MAX);
	if (!in_body)
		return RUN_MAX;
	// After a swap more may follow, and each has the text ahead filled anew.
	if (c->destination.places & (PLACE_BODY | PLACE_ANYWHERE))
		return c->tls.changed ? RUN_MAX : BODY_SEARCH_WANT;
	return p->request.body_seen ? FRAMING_WANT : BODY_START_WANT;
}

INLINE enum text_start parser_text_start(const struct connection *c)
{
	enum protocol protocol = c->parser.protocol;

	if (protocol == PROTOCOL_HTTP2)
		return START_FRAME;
	return protocol != PROTOCOL_HTTP1 && c->destination.places & (PLACE_LOGIN | PLACE_ANYWHERE)
		   ? START_ANY
		   : START_LINE;
}

// Fewer letters of a tag may end a chunk by chance. After an HTTP/2 frame, however it ends, the pod
// may be waiting for its window.
#define TELLING_LETTERS 5

INLINE bool parser_must_go_on(const struct connection *c, const struct request_work *w)
{
	const struct gather *g = &w->gather;

	return c->parser.protocol != PROTOCOL_UNKNOWN &&
	       (place_is_in_head(&c->parser) ||
		(c->parser.request.chunked && g->count >= TELLING_LETTERS) ||
		(g->left && g->left < UNFRAMED / 2));
}

INLINE void parser_ignore(struct connection *c)
{
	c->parser.protocol = PROTOCOL_IGNORED;
	c->plaintext.skip = UNFRAMED;
}
