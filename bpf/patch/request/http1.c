// HTTP/1.1 fields and framing: RFC 9112. Strict, since the server must read what is read here.
#include "private.h"

INLINE bool http1_read_content_length(struct request *request, struct text *text, u32 from, u32 to)
{
	s64 length = text_number(text, from, to);

	if (request->has_content_length || length < 0)
		return false;
	request->has_content_length = true;
	request->content_length = length;
	return true;
}

// http1_control reads the whole line of a header that bears on the host, method, path or framing.
GLOBAL enum step http1_control(struct connection *c, struct request_work *w, enum field_kind kind,
			       u32 colon)
{
	if (!c || !w)
		return STEP_FAIL;

	struct request *request = &c->parser.request;
	struct ahead *a = &w->ahead;
	u32 from = text_skip_blanks(&a->text, colon + 1, a->have),
	    to = text_find_below(&a->text, from, a->have, ' ');

	if (to == a->have || (to + 1 == a->have && *text_at(&a->text, to) == '\r'))
		return STEP_MORE;
	if (!starts_with(text_at(&a->text, to), "\r\n"))
		return fail(w, REASON_HTTP_MALFORMED);
	const u8 *line = ahead_here(&w->tls);
	u32 length = to + 2 - a->at;

	take(c, &w->framing, length);
	switch (kind) {
	case FIELD_HOST:
		if (request->host || http1_host_check(c, &a->text, from, to) != HOST_AGREES)
			return request_set_host(c, w, HOST_DIFFERS);
		http1_note_host(c, line, length);
		return request_set_host(c, w, HOST_AGREES);
	case FIELD_METHOD_OVERRIDE:
		return method_echoes(&a->text, from, to) ? request_set_echo(c, w)
							 : line_set_ambiguous(c, w);
	case FIELD_PATH_OVERRIDE:
		return line_set_ambiguous(c, w);
	case FIELD_CONTENT_LENGTH:
		if (!http1_read_content_length(request, &a->text, from, to))
			request->ends_with = REASON_HTTP_AMBIGUOUS;
		break;
	case FIELD_TRANSFER_ENCODING:
		if (request->chunked || request->is_http_1_0 ||
		    !starts_with_any_case(text_at(&a->text, from), "chunked\r"))
			request->ends_with = REASON_HTTP_AMBIGUOUS;
		request->chunked = true;
		break;
	default:
		request->ends_with = REASON_HTTP_UPGRADED;
	}
	return STEP_ON;
}

INLINE enum step http1_end_head(struct connection *c, struct request_work *w)
{
	struct parser *p = &c->parser;

	take(c, &w->framing, 2);
	if (p->request.in_trailers)
		return http1_next_request(c);
	if (request_end_head(c, w) != STEP_ON)
		return STEP_FAIL;
	if (p->request.chunked && p->request.has_content_length)
		return fail(w, REASON_HTTP_AMBIGUOUS);
	if (p->request.ends_with)
		return fail(w, p->request.ends_with);
	p->head_length = (u32)c->plaintext.position + w->ahead.at - p->request.start;
	p->left = p->request.content_length;
	p->padding = 0;
	p->place = PLACE_BODY;
	return http1_enter(c, HTTP1_BODY);
}

GLOBAL enum step http1_name(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct ahead *a = &w->ahead;
	bool in_trailers = c->parser.request.in_trailers;
	u32 colon = header_read(w, &a->text, a->at, a->have);

	if (colon == a->have || (ahead_left(&w->tls) == 1 && ahead_here(&w->tls)[0] == '\r'))
		return colon - a->at < HEADER_LENGTH_MAX ? STEP_MORE
							 : fail(w, REASON_FIELD_TOO_LONG);
	if (colon == a->at || *text_at(&a->text, colon) != ':')
		return fail(w, REASON_HTTP_MALFORMED);

	enum field_kind kind = header_kind(w, c->destination.places & PLACE_NAMED_HEADER);

	if (kind >= FIELD_HOST && kind != FIELD_ACCEPT_ENCODING)
		return in_trailers ? fail(w, REASON_HTTP_AMBIGUOUS)
				   : http1_control(c, w, kind, colon);
	// Trailers stay in the body's place, which is where a server may put them.
	if (!in_trailers)
		header_enter(c, kind, w->name_id);
	c->parser.line = c->plaintext.position + a->at;
	take(c, &w->framing, colon + 1 - a->at);
	if (kind == FIELD_ACCEPT_ENCODING && !in_trailers && encoding_is_unwanted(c))
		return http1_enter(c, name_is(w, "accept-encoding") ? HTTP1_ENCODING : HTTP1_OFFER);
	return http1_enter(c, kind == FIELD_AUTHORIZATION ? HTTP1_SCHEME : HTTP1_VALUE);
}

// http1_framing is called where a body, or a chunk of one, has ended.
INLINE enum step http1_framing(struct connection *c, struct request_work *w)
{
	struct parser *p = &c->parser;

	if (!p->request.chunked)
		return http1_next_request(c);

	enum step step = chunk_enter(c, &w->framing);

	if (step != STEP_ON)
		return step;
	p->left = w->gather.left ?: UNFRAMED;
	p->request.in_trailers = !w->gather.left;
	return http1_enter(c, w->gather.left ? HTTP1_BODY : HTTP1_NAME);
}

INLINE enum step http1_content(struct connection *c, struct request_work *w)
{
	if (c->parser.state == HTTP1_BODY)
		return body_step(c, &w->secret);
	if (!ahead_left(&w->tls))
		return STEP_MORE;
	if (takes(SHORTCUT_PLAIN_LINES) &&
	    (c->parser.state == HTTP1_METHOD || c->parser.state == HTTP1_NAME))
		http1_pass_plain(c, w);

	switch (c->parser.state) {
	case HTTP1_METHOD:
		return http1_method(c, w);
	case HTTP1_TARGET:
		return http1_target(c, w);
	case HTTP1_NAME:
		if (ahead_left(&w->tls) >= 2 && starts_with(ahead_here(&w->tls), "\r\n"))
			return http1_end_head(c, w);
		return http1_recall_value(c, w) ? STEP_ON : http1_name(c, w);
	case HTTP1_SCHEME:
		return http1_scheme(c, w);
	case HTTP1_BASIC:
		return http1_basic(c, w);
	case HTTP1_ENCODING:
	case HTTP1_OFFER:
		return http1_encoding(c, w);
	}

	enum step step = http1_value(c, w);

	return unlikely(step == STEP_SHORT) ? http1_swap_short(c, w) : step;
}
