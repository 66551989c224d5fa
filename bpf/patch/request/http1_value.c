// The parts of an HTTP/1.1 head that may hold a placeholder, which are read as they come.
#include "private.h"

// Values and targets are searched this far at a time, so that a long one costs no more per byte.
#define LINE_STRIDE 512

// BASIC_SCHEME as it lies in memory, and the bits of it that letter case leaves alone.
#define BASIC_SCHEME_WORD 0x206369736162
#define BASIC_SCHEME_MASK 0xffdfdfdfdfdf

INLINE enum step http1_enter(struct connection *c, enum http1_state state)
{
	c->parser.state = state;
	return STEP_ON;
}

INLINE void http1_begin_request(struct connection *c, const struct request_work *w,
				enum host_check host)
{
	c->parser.request =
	    (struct request){.host = host, .start = c->plaintext.position + w->ahead.at};
	c->parser.place = PLACE_URL;
}

INLINE enum step http1_next_request(struct connection *c)
{
	c->parser.left = UNFRAMED;
	return http1_enter(c, HTTP1_METHOD);
}

// http1_host_check is for the rest of a line, after "Host:".
INLINE enum host_check http1_host_check(struct connection *c, struct text *text, u32 from, u32 to)
{
	return host_check(c, text, text_skip_blanks(text, from, to),
			  to - is_blank(*text_at(text, to - 1)));
}

// http1_look_for_host is called at a placeholder that comes before the Host header. If that has
// not been sent yet, it is expected to agree, and the connection is reset if it does not.
GLOBAL enum step http1_look_for_host(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct request *request = &c->parser.request;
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
	if (ahead_can_grow(&w->tls))
		return STEP_HOLD;
	request->host_ahead = HOST_AGREES;
	return STEP_ON;
}

// http1_rewrite swaps in so many bytes from the parser's place, which a blank or the end of their
// line follows. Spaces fill up what shorter values leave: RFC 9112, section 5.1.
GLOBAL enum step http1_rewrite(struct connection *c, struct request_work *w, u32 length,
			       bool is_basic)
{
	if (!c || !w)
		return STEP_FAIL;
	if (!swap_ready(c))
		return STEP_YIELD;
	w->plain_length = length;
	w->swap_count = 0;
	text_copy(&w->plain, 0, &w->ahead.text, w->ahead.at, length);

	enum step step = is_basic ? swap_basic(c, w, 0) : swap_plain(c, &w->secret);

	if (step != STEP_ON || !w->swap_count)
		return step;
	text_copy(&w->field, 0, &w->plain, 0, w->plain_length);
	text_fill(&w->field, w->plain_length, length, ' ');
	soil(&w->tls, length);
	return refuse(c, &w->secret, swap_begin(c, &w->secret, length, false) ?: REASON_UNCOUNTED)
		   ?: pass_over(c, length);
}

// http1_swap_short is called at a placeholder whose value is shorter. The rest of the field moves
// up to that, so it is needed whole. This and http1_basic are inlined, since Linux 6.12 allows only
// eight frames.
INLINE enum step http1_swap_short(struct connection *c, struct request_work *w)
{
	struct ahead *a = &w->ahead;
	u32 end = text_find_below(&a->text, a->at, a->have, ' ');

	if (end == a->have)
		return ahead_is_final(&w->tls) ? refuse_tag(c, &w->secret, REASON_FIELD_TOO_LONG)
					       : STEP_HOLD;
	return http1_rewrite(c, w, end - a->at, false) ?: pass_over(c, end - a->at);
}

// http1_scan reads on in a target or a value, and says whether it has come to its end, which is a
// byte below the bound.
INLINE enum step http1_scan(struct connection *c, struct request_work *w, u8 bound, bool *ended)
{
	struct ahead *a = &w->ahead;
	u32 limit = min(a->have, a->at + LINE_STRIDE),
	    end = text_find_below(&a->text, a->at, limit, bound);

	*ended = false;
	if (!scan(c, &w->secret, end, end == limit)) {
		*ended = end < limit;
		return STEP_ON;
	}
	return http1_look_for_host(c, w) ?: swap_here(c, &w->secret);
}

GLOBAL enum step http1_value(struct connection *c, struct request_work *w)
{
	bool ended;

	if (!c || !w)
		return STEP_FAIL;

	enum step step = http1_scan(c, w, ' ', &ended);
	const u8 *end = ahead_here(&w->tls);

	if (!ended) {
		http1_note_value(c, w);
		return step;
	}
	if (end[0] == '\t')
		return pass_over(c, 1);
	if (end[0] == '\r' && ahead_left(&w->tls) < 2)
		return STEP_MORE;
	if (!starts_with(end, "\r\n"))
		return fail(w, REASON_HTTP_MALFORMED);
	take(c, &w->framing, 2);
	return http1_enter(c, HTTP1_NAME);
}

INLINE enum step http1_scheme(struct connection *c, struct request_work *w)
{
	const u8 *scheme = ahead_here(&w->tls);

	if (is_blank(scheme[0]))
		return pass_over(c, 1);
	evidence_scheme(c, scheme, ahead_left(&w->tls));

	u32 length = min(ahead_left(&w->tls), LENGTH(BASIC_SCHEME));

	if (((load64(scheme) ^ BASIC_SCHEME_WORD) & BASIC_SCHEME_MASK) << (64 - 8 * length) ||
	    (length < LENGTH(BASIC_SCHEME) && ahead_is_final(&w->tls)))
		return http1_enter(c, HTTP1_VALUE);
	// No placeholder has an A, but one may start with a B.
	if (length < LENGTH(BASIC_SCHEME))
		return length == 1 && placeholder_may_start(c, scheme[0], 1) ? STEP_HOLD
									     : STEP_MORE;
	take(c, &w->framing, LENGTH(BASIC_SCHEME));
	return http1_enter(c, HTTP1_BASIC);
}

// http1_basic needs the credentials whole. If nothing is swapped in them, they are read again as
// any other value, since they may be a placeholder themselves.
INLINE enum step http1_basic(struct connection *c, struct request_work *w)
{
	struct ahead *a = &w->ahead;
	u32 end = text_find_below(&a->text, a->at, a->have, ' ' + 1);

	if (end == a->have)
		return place_is_wanted(c) && !ahead_is_final(&w->tls) ? STEP_HOLD
								      : http1_enter(c, HTTP1_VALUE);

	enum step step = http1_look_for_host(c, w) ?: http1_rewrite(c, w, end - a->at, true);

	return step ?: http1_enter(c, HTTP1_VALUE);
}
