// The request line of HTTP/1.1: RFC 9112, section 3.
#include "private.h"

// http1_method fails with REASON_NOT_HTTP at what is not the start of a request.
GLOBAL enum step http1_method(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct ahead *a = &w->ahead;
	u32 end = header_read(w, &a->text, a->at, a->have);
	const u8 *after = text_at(&a->text, end);

	if (end - a->at > METHOD_SIZE)
		return fail(w, REASON_NOT_HTTP);
	if (end + 2 > a->have)
		return STEP_MORE;
	if (end == a->at && c->parser.protocol == PROTOCOL_HTTP1 && starts_with(after, "\r\n")) {
		take(c, &w->framing, 2);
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
	http1_begin_request(c, w, is_absolute ? HOST_DIFFERS : HOST_UNSEEN);
	first_line_begin(c, w, end - a->at, ahead_left(&w->tls));
	sent_request(c, name_is(w, "head"));
	c->parser.request.echoes = method_echoes(&a->text, a->at, end);
	if (lines_are_wanted(c)) {
		line_begin(c);
		line_set(c, w, FIELD_METHOD, note_method(c, false, &a->text, a->at, end));
	}
	take(c, &w->framing, end + 1 - a->at);
	return http1_enter(c, HTTP1_TARGET);
}

// http1_note_target needs the target whole, since a rule must be tried before any swap in it.
GLOBAL enum step http1_note_target(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct ahead *a = &w->ahead;
	u32 end = text_find_below(&a->text, a->at, a->have, ' ' + 1);

	if (end == a->have && !ahead_is_final(&w->tls))
		return place_is_wanted(c) ? STEP_HOLD : STEP_MORE;
	line_set(c, w, FIELD_PATH, note_target(c, false, &a->text, a->at, end));
	return end == a->have ? line_set_ambiguous(c, w) : STEP_ON;
}

GLOBAL enum step http1_target(struct connection *c, struct request_work *w)
{
	bool ended;

	if (!c || !w)
		return STEP_FAIL;
	first_line_extend(c, w);

	enum step step =
	    lines_are_wanted(c) && line_lacks(c, FIELD_PATH) ? http1_note_target(c, w) : STEP_ON;

	if (step != STEP_ON)
		return step;
	step = http1_scan(c, w, ' ' + 1, &ended);

	const u8 *version = ahead_here(&w->tls);

	if (!ended)
		return step;
	if (ahead_left(&w->tls) < LENGTH(" HTTP/1.1\r\n"))
		return version[0] == ' ' &&
			       text_find_below(&w->ahead.text, w->ahead.at, w->ahead.have, ' ') +
				       1 >=
				   w->ahead.have
			   ? STEP_MORE
			   : fail(w, REASON_HTTP_MALFORMED);
	c->parser.request.is_http_1_0 = starts_with(version, " HTTP/1.0\r\n");
	if (!c->parser.request.is_http_1_0 && !starts_with(version, " HTTP/1.1\r\n"))
		return fail(w, REASON_HTTP_MALFORMED);
	take(c, &w->framing, LENGTH(" HTTP/1.1\r\n"));
	return http1_enter(c, HTTP1_NAME);
}
