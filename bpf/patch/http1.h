// HTTP/1.1 requests: RFC 9112. Strict, since the server must read what is read here.
#pragma once

#include "basic.h"
#include "header.h"

#define UNFRAMED (~0ULL)
#define METHOD_MAX 24
#define CONTENT_LENGTH_DIGITS_MAX 18

// Values and targets are searched this far at a time, so that a long one costs no more per byte.
#define LINE_STRIDE 512

enum http1_state {
	HTTP1_METHOD = 0,
	HTTP1_TARGET = 1,
	HTTP1_NAME = 2,
	HTTP1_SCHEME = 3, // at the start of the value of Authorization
	HTTP1_BASIC = 4,
	HTTP1_VALUE = 5,
	HTTP1_BODY = 6,
};

INLINE enum step http1_enter(struct connection *c, enum http1_state state)
{
	c->plaintext.state = state;
	return STEP_ON;
}

INLINE enum step http1_next_request(struct connection *c)
{
	c->plaintext.left = UNFRAMED;
	return http1_enter(c, HTTP1_METHOD);
}

// http1_method fails with REASON_NOT_HTTP at what is not the start of a request.
GLOBAL int http1_method(struct connection *c, struct work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct ahead *a = &w->ahead;
	u32 end = header_read(w, &a->text, a->at, a->have);
	const u8 *after = text_at(&a->text, end);

	if (end - a->at > METHOD_MAX)
		return fail(w, REASON_NOT_HTTP);
	if (end + 2 > a->have)
		return STEP_MORE;
	if (end == a->at && c->plaintext.protocol == PROTOCOL_HTTP1 && starts_with(after, "\r\n")) {
		take(c, w, 2);
		return STEP_ON;
	}
	if (name_is(w, "connect"))
		return fail(w, REASON_HTTP_UPGRADED);
	if (end == a->at || after[0] != ' ')
		return fail(w, REASON_NOT_HTTP);

	// A target in absolute form names its own host.
	bool is_absolute = after[1] != '/' && after[1] != '*';

	if (is_absolute && end + LENGTH(" https:") > a->have)
		return STEP_MORE;
	if (is_absolute && !starts_with_any_case(after, " http:") &&
	    !starts_with_any_case(after, " https:"))
		return fail(w, REASON_NOT_HTTP);
	c->plaintext.request = (struct request){.host = is_absolute ? HOST_DIFFERS : HOST_UNSEEN};
	c->plaintext.place = PLACE_URL;
	take(c, w, end + 1 - a->at);
	return http1_enter(c, HTTP1_TARGET);
}

// http1_host_check is for the rest of a line, after "Host:".
INLINE enum host_check http1_host_check(struct connection *c, struct text *text, u32 from, u32 to)
{
	return host_check(c, text, text_skip_blanks(text, from, to),
			  to - is_blank(*text_at(text, to - 1)));
}

// http1_look_for_host is called at a placeholder that comes before the Host header. If that has
// not been sent yet, it is expected to agree, and the connection is reset if it does not.
GLOBAL int http1_look_for_host(struct connection *c, struct work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct request *request = &c->plaintext.request;
	struct ahead *a = &w->ahead;
	u32 at = a->at;

	if (request->host || request->host_ahead)
		return STEP_ON;
	repeat (TEXT_MAX) {
		at = text_find_below(&a->text, at, a->have, '\n' + 1) + 1;
		if (at >= a->have)
			break;

		const u8 *line = text_at(&a->text, at - 1) + 1;

		if (line[-1] != '\n')
			continue;
		if (line[0] == '\r') {
			request->host_ahead = HOST_DIFFERS;
			return STEP_ON;
		}
		if (!starts_with_any_case(line, "host:"))
			continue;

		u32 end = text_find_below(&a->text,
					  text_skip_blanks(&a->text, at + LENGTH("host:"), a->have),
					  a->have, ' ');

		if (end >= a->have)
			break;
		request->host_ahead = http1_host_check(c, &a->text, at + LENGTH("host:"), end);
		return STEP_ON;
	}
	if (ahead_can_grow(w))
		return STEP_HOLD;
	request->host_ahead = HOST_AGREES;
	return STEP_ON;
}

// http1_scan reads on in a target or a value, and says whether it has come to its end, which is a
// byte below the bound.
INLINE enum step http1_scan(struct connection *c, struct work *w, u8 bound, bool *ended)
{
	struct ahead *a = &w->ahead;
	u32 limit = min(a->have, a->at + LINE_STRIDE),
	    end = text_find_below(&a->text, a->at, limit, bound);

	*ended = false;
	if (!scan(c, w, end, end == limit)) {
		*ended = end < limit;
		return STEP_ON;
	}
	return http1_look_for_host(c, w) ?: swap_here(c, w);
}

GLOBAL int http1_target(struct connection *c, struct work *w)
{
	bool ended;

	if (!c || !w)
		return STEP_FAIL;

	enum step step = http1_scan(c, w, ' ' + 1, &ended);
	const u8 *version = ahead_here(w);

	if (!ended)
		return step;
	if (ahead_left(w) < LENGTH(" HTTP/1.1\r\n"))
		return version[0] == ' ' &&
			       text_find_below(&w->ahead.text, w->ahead.at, w->ahead.have, ' ') +
				       1 >=
				   w->ahead.have
			   ? STEP_MORE
			   : fail(w, REASON_HTTP_MALFORMED);
	c->plaintext.request.is_http_1_0 = starts_with(version, " HTTP/1.0\r\n");
	if (!c->plaintext.request.is_http_1_0 && !starts_with(version, " HTTP/1.1\r\n"))
		return fail(w, REASON_HTTP_MALFORMED);
	take(c, w, LENGTH(" HTTP/1.1\r\n"));
	return http1_enter(c, HTTP1_NAME);
}

GLOBAL int http1_value(struct connection *c, struct work *w)
{
	bool ended;

	if (!c || !w)
		return STEP_FAIL;

	enum step step = http1_scan(c, w, ' ', &ended);
	const u8 *end = ahead_here(w);

	if (!ended)
		return step;
	if (end[0] == '\t')
		return pass_over(c, 1);
	if (end[0] == '\r' && ahead_left(w) < 2)
		return STEP_MORE;
	if (!starts_with(end, "\r\n"))
		return fail(w, REASON_HTTP_MALFORMED);
	take(c, w, 2);
	return http1_enter(c, HTTP1_NAME);
}

INLINE enum step http1_scheme(struct connection *c, struct work *w)
{
	const u8 *scheme = ahead_here(w);

	if (is_blank(scheme[0]))
		return pass_over(c, 1);
	if (to_lower(scheme[0]) != 'b' || (ahead_left(w) > 1 && to_lower(scheme[1]) != 'a'))
		return http1_enter(c, HTTP1_VALUE);
	if (ahead_left(w) < LENGTH(BASIC_SCHEME) && !ahead_is_final(w)) {
		// No placeholder has an A, but one may start with a B.
		if (ahead_left(w) == 1 && placeholder_may_start(c, scheme[0], 1))
			return STEP_HOLD;
		// A server must not be able to read the end of a line that has not been read here.
		if (text_find_below(&w->ahead.text, w->ahead.at, w->ahead.have, ' ') ==
		    w->ahead.have)
			return STEP_MORE;
	}
	if (ahead_left(w) < LENGTH(BASIC_SCHEME) || !starts_with_any_case(scheme, BASIC_SCHEME))
		return http1_enter(c, HTTP1_VALUE);
	take(c, w, LENGTH(BASIC_SCHEME));
	return http1_enter(c, HTTP1_BASIC);
}

// http1_basic needs the credentials whole. If nothing is swapped in them, they are read again as
// any other value, since they may be a placeholder themselves.
GLOBAL int http1_basic(struct connection *c, struct work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct ahead *a = &w->ahead;
	u32 end = text_find_below(&a->text, a->at, a->have, ' ' + 1);

	if (end == a->have)
		return place_is_wanted(c) && !ahead_is_final(w) ? STEP_HOLD
								: http1_enter(c, HTTP1_VALUE);
	if (!swap_ready(c))
		return STEP_YIELD;
	w->plain_length = end - a->at;
	w->swap_count = 0;
	text_copy(&w->plain, 0, &a->text, a->at, w->plain_length);

	enum step step = http1_look_for_host(c, w) ?: swap_basic(c, w, 0);

	if (step != STEP_ON)
		return step;
	if (w->swap_count) {
		text_copy(&w->field, 0, &w->plain, 0, w->plain_length);
		refuse(c, w, swap_begin(c, w, w->plain_length) ?: REASON_NONE);
		pass_over(c, w->plain_length);
	}
	return http1_enter(c, HTTP1_VALUE);
}

INLINE bool http1_read_content_length(struct request *request, struct text *text, u32 from, u32 to)
{
	u32 i;

	if (request->has_content_length || from == to || to - from > CONTENT_LENGTH_DIGITS_MAX)
		return false;
	request->has_content_length = true;
	for_range (i, from, to) {
		if (!is_digit(*text_at(text, i)))
			return false;
		request->content_length = 10 * request->content_length + *text_at(text, i) - '0';
	}
	return true;
}

// http1_control reads the whole line of a header that bears on the host or on the framing.
GLOBAL int http1_control(struct connection *c, struct work *w, u32 kind, u32 colon)
{
	if (!c || !w)
		return STEP_FAIL;

	struct request *request = &c->plaintext.request;
	struct ahead *a = &w->ahead;
	u32 from = text_skip_blanks(&a->text, colon + 1, a->have),
	    to = text_find_below(&a->text, from, a->have, ' ');

	if (to == a->have || (to + 1 == a->have && *text_at(&a->text, to) == '\r'))
		return STEP_MORE;
	if (!starts_with(text_at(&a->text, to), "\r\n"))
		return fail(w, REASON_HTTP_MALFORMED);
	take(c, w, to + 2 - a->at);

	switch (kind) {
	case FIELD_HOST:
		return request_set_host(
		    c, w, request->host ? HOST_DIFFERS : http1_host_check(c, &a->text, from, to));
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

INLINE enum step http1_end_head(struct connection *c, struct work *w)
{
	struct plaintext *p = &c->plaintext;

	take(c, w, 2);
	if (p->request.in_trailers)
		return http1_next_request(c);
	if (request_end_head(c, w) != STEP_ON)
		return STEP_FAIL;
	if (p->request.chunked && p->request.has_content_length)
		return fail(w, REASON_HTTP_AMBIGUOUS);
	if (p->request.ends_with)
		return fail(w, p->request.ends_with);
	p->left = p->request.content_length;
	p->padding = 0;
	p->place = PLACE_BODY;
	return http1_enter(c, HTTP1_BODY);
}

GLOBAL int http1_name(struct connection *c, struct work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct ahead *a = &w->ahead;
	bool in_trailers = c->plaintext.request.in_trailers;
	u32 colon = header_read(w, &a->text, a->at, a->have);

	if (colon == a->have || (ahead_left(w) == 1 && ahead_here(w)[0] == '\r'))
		return colon - a->at < HEADER_LENGTH_MAX ? STEP_MORE
							 : fail(w, REASON_FIELD_TOO_LONG);
	if (colon == a->at)
		return starts_with(ahead_here(w), "\r\n") ? http1_end_head(c, w)
							  : fail(w, REASON_HTTP_MALFORMED);
	if (*text_at(&a->text, colon) != ':')
		return fail(w, REASON_HTTP_MALFORMED);

	enum field_kind kind = header_kind(w, c->destination.places & PLACE_NAMED_HEADER);

	if (kind >= FIELD_HOST)
		return in_trailers ? fail(w, REASON_HTTP_AMBIGUOUS)
				   : http1_control(c, w, kind, colon);
	// Trailers stay in the body's place, which is where a server may put them.
	if (!in_trailers)
		header_enter(c, kind, w->name_id);
	take(c, w, colon + 1 - a->at);
	return http1_enter(c, kind == FIELD_AUTHORIZATION ? HTTP1_SCHEME : HTTP1_VALUE);
}

// http1_framing is called where a body, or a chunk of one, has ended.
INLINE enum step http1_framing(struct connection *c, struct work *w)
{
	struct plaintext *p = &c->plaintext;

	if (!p->request.chunked)
		return http1_next_request(c);
	// The end of a chunk is consumed at once, since the next may come under another key.
	if (p->padding && ahead_left(w) >= p->padding && starts_with(ahead_here(w), "\r\n")) {
		w->ahead.at += p->padding;
		p->padding = 0;
	}
	gather_begin(c, w);

	enum step step = chunk_read(w);

	if (step != STEP_ON)
		return step == STEP_MORE ? step : fail(w, REASON_HTTP_MALFORMED);
	w->ahead.at = w->gather.at;
	p->padding = w->gather.padding;
	p->left = w->gather.left ?: UNFRAMED;
	p->request.in_trailers = !w->gather.left;
	return http1_enter(c, w->gather.left ? HTTP1_BODY : HTTP1_NAME);
}

INLINE enum step http1_content(struct connection *c, struct work *w)
{
	if (c->plaintext.state == HTTP1_BODY)
		return body_step(c, w);
	if (!ahead_left(w))
		return STEP_MORE;

	switch (c->plaintext.state) {
	case HTTP1_METHOD:
		return http1_method(c, w);
	case HTTP1_TARGET:
		return http1_target(c, w);
	case HTTP1_NAME:
		return http1_name(c, w);
	case HTTP1_SCHEME:
		return http1_scheme(c, w);
	case HTTP1_BASIC:
		return http1_basic(c, w);
	default:
		return http1_value(c, w);
	}
}
