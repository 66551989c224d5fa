// HTTP/1.1 responses: RFC 9112. Lenient, as clients are. What is misread here is only searched
// less.
#include "private.h"

#define WORD_CHUNKED 0x64656b6e756863
#define WORD_HTTP_1 0x2e312f50545448 // with its dot

INLINE bool http1_response_is_in_body(const struct parser *p)
{
	return p->state == IN_BODY && (p->left || p->request.chunked);
}

INLINE enum step http1_next_response(struct reply *reply)
{
	struct parser *p = &reply->connection.parser;

	p->request = (struct request){};
	p->left = UNFRAMED;
	p->padding = 0;
	p->state = AT_STATUS;
	return STEP_ON;
}

INLINE enum step http1_response_end_head(struct reply *reply)
{
	struct parser *p = &reply->connection.parser;
	struct response_parser *r = &reply->response;

	if (r->status == 101)
		return response_unframe(reply);
	if (p->request.in_trailers || r->status < 200)
		return http1_next_response(reply);

	bool was_head =
	    r->answered < reply->sent.requests && reply->sent.heads >> r->answered % 64 & 1;

	r->answered++;
	if (was_head || r->status == 204 || r->status == 304)
		return http1_next_response(reply);
	p->left = p->request.chunked		  ? 0
		  : p->request.has_content_length ? p->request.content_length
						  : UNFRAMED;
	p->state = IN_BODY;
	body_begin(reply, p->request.chunked ? r->traits & ~TRAIT_LENGTH : r->traits);
	return STEP_ON;
}

// http1_response_line reads the status line or a field, whose text ends at `end`.
GLOBAL bool http1_response_line(struct reply *reply, struct response_work *w, u32 end)
{
	if (!reply || !w)
		return false;

	struct parser *p = &reply->connection.parser;
	struct text *text = &w->ahead.text;
	u32 at = w->ahead.at;

	if (p->state == AT_STATUS) {
		const u32 code = text_skip_blanks(text, at + LENGTH("HTTP/1.1 "), end);
		s64 status = text_number(text, code, min(code + 3, end));

		reply->response.status = status;
		reply->response.traits = field_trait(RESPONSE_STATUS, text, code, end);
		return starts_with(text_at(text, at), "HTTP/1.") && status >= 100;
	}

	// Only names of these lengths are known.
	const u8 *line = text_at(text, at);
	u32 colon = at + (line[12] == ':' ? 12 : line[14] == ':' ? 14 : line[16] == ':' ? 16 : 17);

	if (colon >= end || *text_at(text, colon) != ':' || p->request.in_trailers)
		return true;

	enum response_field field = field_of_name(text, at, colon);
	u32 from = text_skip_blanks(text, colon + 1, end);

	reply->response.traits |= field_trait(field, text, from, end);
	if (field == RESPONSE_TRANSFER)
		p->request.chunked = text_has_word(text, from, end, WORD_CHUNKED);
	if (field != RESPONSE_LENGTH)
		return true;

	s64 length = text_number(text, from, text_find_below(text, from, end, '0'));

	p->request.content_length = length;
	p->request.has_content_length = true;
	return length >= 0;
}

// line_feed_find gives the offset of the first line feed ahead, or the end of the text.
GLOBAL u32 line_feed_find(struct response_work *w)
{
	if (!w)
		return 0;

	struct ahead *a = &w->ahead;
	u32 at = a->at;

	repeat (TEXT_MAX) {
		at = text_find_below(&a->text, at, a->have, '\n' + 1);
		if (at >= a->have || *text_at(&a->text, at) == '\n')
			return at;
		at++;
	}
	return a->have;
}

// http1_status_start is for a line that has not ended. Stray bytes after a response never will.
INLINE enum step http1_status_start(struct connection *c, struct response_work *w)
{
	u32 length = min(ahead_left(&w->tls), LENGTH("HTTP/1."));
	u64 start = load64(ahead_here(&w->tls));

	if (length && (u8)start == '\r')
		return pass_over(c, 1);
	return length && (start ^ WORD_HTTP_1) & first_bytes(length)
		   ? fail(w, REASON_HTTP_MALFORMED)
		   : STEP_HOLD;
}

GLOBAL enum step http1_response_head(struct reply *reply, struct response_work *w)
{
	if (!reply || !w)
		return STEP_FAIL;

	struct connection *c = &reply->connection;
	struct ahead *a = &w->ahead;
	u32 feed = line_feed_find(w);

	if (feed >= a->have)
		return c->parser.state == AT_STATUS ? http1_status_start(c, w) : STEP_HOLD;

	u32 end = feed - (feed > a->at && *text_at(&a->text, feed - 1) == '\r');

	if (c->parser.state != IN_LINE && end == a->at) {
		take(c, &w->framing, feed + 1 - a->at);
		return c->parser.state == AT_STATUS ? STEP_ON : http1_response_end_head(reply);
	}
	if (c->parser.state != IN_LINE && !http1_response_line(reply, w, end))
		return fail(w, REASON_HTTP_MALFORMED);

	u32 found = mask_find(reply, w, &a->text, a->at, end);

	c->parser.state = found < end ? IN_LINE : AT_FIELD;
	take(c, &w->framing, (found < end ? found : feed + 1) - a->at);
	return found < end ? mask_here(reply, w) : STEP_ON;
}

// http1_response_framing is called where a body, or a chunk of one, has ended.
INLINE enum step http1_response_framing(struct reply *reply, struct response_work *w)
{
	struct connection *c = &reply->connection;
	struct parser *p = &c->parser;

	if (!p->request.chunked) {
		body_end(reply);
		return http1_next_response(reply);
	}

	enum step step = chunk_enter(c, &w->framing);

	if (step != STEP_ON)
		return step;
	p->left = w->gather.left;
	if (p->left)
		return STEP_ON;
	body_end(reply);
	http1_next_response(reply);
	p->request.in_trailers = true;
	p->state = AT_FIELD;
	return STEP_ON;
}

INLINE enum step http1_response_content(struct reply *reply, struct response_work *w)
{
	return reply->connection.parser.state == IN_BODY ? body_search(reply, w)
							 : http1_response_head(reply, w);
}
