// Swapping inside an HTTP/2 field's value, which is decoded, changed and coded again.
#include "huffman.h"
#include "private.h"

#define PSEUDO_FIELDS_MAX 8
#define PSEUDO_BYTES_MAX 1024

// http2_look_at_field moves the work area's span past the field in its head.
GLOBAL enum step http2_look_at_field(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct hpack_head *head = &w->head;
	enum step step = head->indexed ? STEP_ON : hpack_string(w, head->end) ?: hpack_check(w, w->string.end);

	if (step != STEP_ON)
		return step;
	if (head->entry.kind == FIELD_AUTHORITY)
		c->parser.request.host_ahead =
		    head->indexed ? head->entry.host
				  : host_check(c, &w->temporary, 0, hpack_decode(w, &w->temporary));
	if (head->entry.kind == FIELD_METHOD && lines_are_noted(c))
		http2_expect_method(c, w);
	w->span = head->indexed ? head->end : w->string.end;
	return STEP_ON;
}

// http2_look_past_path walks the pseudo-headers after :path, for the :authority and :method among
// them. It leaves their end in the work area's span, since a filler can only come after them.
// `unseen` is 1 if the path is entering the table.
GLOBAL enum step http2_look_past_path(struct connection *c, struct request_work *w, u32 unseen)
{
	if (!c || !w)
		return STEP_FAIL;

	gather(c, &w->framing, w->span + PSEUDO_BYTES_MAX);
	repeat (PSEUDO_FIELDS_MAX) {
		if (w->span == w->gather.count && w->gather.closed)
			return STEP_ON;

		enum step step = hpack_head(c, w, w->span, unseen);
		struct hpack_head *head = &w->head;

		if (step == STEP_ON &&
		    (head->entry.kind < FIELD_PSEUDO || head->entry.kind == FIELD_ACCEPT_ENCODING))
			return STEP_ON;
		step = step ?: http2_look_at_field(c, w);
		if (step != STEP_ON)
			return step == STEP_MORE ? STEP_HOLD : step;
		unseen += head->indexing;
	}
	return fail(w, REASON_HTTP_MALFORMED);
}

// http2_encode codes the plain buffer into the temporary one, as the value came. It gives the
// length.
INLINE u32 http2_encode(struct request_work *w)
{
	if (w->value.huffman)
		return huffman_encode(&w->temporary, &w->plain, w->plain_length);
	text_copy(&w->temporary, 0, &w->plain, 0, w->plain_length);
	return w->plain_length;
}

// http2_predict completes a value that has been cut inside a placeholder which ends it. Otherwise
// the value must be waited for, since its length goes out first.
GLOBAL enum step http2_predict(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct hpack_string *value = &w->value;
	u32 known = w->gather.count, at = placeholder_find(c, &w->plain, 0, w->plain_length, false);

	if (at == w->plain_length || c->http2.kind == FIELD_PATH ||
	    !gather_can_predict(&w->framing, value->end) ||
	    placeholder_match(c, &w->secret, load64(text_at(&w->plain, at))) ||
	    at + w->match.length > TEXT_MAX || at + w->match.length <= w->plain_length ||
	    placeholder_compare(&w->secret, &w->plain, at, w->plain_length - at) ||
	    match_write(c, &w->secret, &w->plain, at, false))
		return STEP_HOLD;
	w->plain_length = at + w->match.length;

	u32 length = http2_encode(w);

	if (length != value->end - value->start)
		return STEP_HOLD;
	text_copy(&w->field, value->start, &w->temporary, 0, length);
	swap_expect(&w->secret, known, value->end);
	return STEP_ON;
}

// http2_recode puts the plain buffer in the place of the value in the field buffer. It says
// whether that fits.
GLOBAL bool http2_recode(struct request_work *w)
{
	if (!w)
		return false;

	struct hpack_string *value = &w->value;

	if (!value->huffman && w->plain_length == value->end - value->start) {
		text_copy(&w->field, value->start, &w->plain, 0, w->plain_length);
		soil(&w->tls, w->span);
		return true;
	}

	u32 length = http2_encode(w), rest = w->span - value->end;

	soil(&w->tls, (length > w->span ? length : w->span) + sizeof(u64));
	if (length > value->end - value->start)
		return false;
	if (rest)
		text_copy(&w->temporary, length, &w->field, value->end, rest);

	u32 start = hpack_put_length(w, length);

	text_copy(&w->field, start, &w->temporary, 0, length + rest);
	hpack_put_filler(w, start + length + rest, w->span);
	return true;
}

// http2_pass_long is for a value that is not searched. Of a path, reports still need the start.
GLOBAL enum step http2_pass_long(struct connection *c, struct request_work *w)
{
	if (!c || !w || c->http2.kind != FIELD_PATH || c->parser.name_id || !journal_is_read())
		return STEP_ON;
	if (gather(c, &w->framing, RUN_MAX) < RUN_MAX && !w->gather.closed &&
	    ahead_can_grow(&w->tls))
		return STEP_MORE;

	u32 length = hpack_decode(w, &w->plain);

	if (length >= EVENT_PATH_SIZE && length <= TEXT_MAX)
		http2_label_literal(c, w, &w->plain, length);
	return STEP_ON;
}

// http2_swap_value decides on the value in the work area. It lists what it has swapped there.
INLINE enum step http2_swap_value(struct connection *c, struct request_work *w)
{
	enum step step = STEP_ON;
	bool wanted = place_is_wanted(c) && !ahead_is_final(&w->tls);

	w->value = w->string;
	w->span = w->value.end;
	if (w->value.end > TEXT_MAX - PSEUDO_BYTES_MAX)
		return http2_pass_long(c, w);
	if (gather(c, &w->framing, w->value.end) < w->value.end) {
		if (w->gather.closed)
			return fail(w, REASON_HTTP_MALFORMED);
		// A short value is read even where nothing may be swapped, to report what is in it.
		if (ahead_can_grow(&w->tls) && (wanted || w->value.end <= RUN_MAX))
			return wanted ? STEP_HOLD : STEP_MORE;
		if (!wanted)
			return http2_pass_long(c, w);
		step = STEP_HOLD;
	}
	w->plain_length = hpack_decode(w, &w->plain);
	// The server refuses a string that ends badly, and coding it again would mend it.
	if (w->plain_length > TEXT_MAX || (step != STEP_HOLD && w->string.unfinished))
		return STEP_ON;
	if (step != STEP_HOLD && c->http2.kind == FIELD_PATH)
		http2_label_literal(c, w, &w->plain, w->plain_length);
	if (step == STEP_HOLD && !swap_ready(c))
		return STEP_YIELD;
	if (step == STEP_HOLD && http2_predict(c, w) != STEP_ON)
		return STEP_HOLD;

	if (c->http2.kind == FIELD_AUTHORIZATION)
		evidence_scheme(c, w->plain.bytes, w->plain_length);

	bool is_basic = c->http2.kind == FIELD_AUTHORIZATION &&
			w->plain_length > LENGTH(BASIC_SCHEME) &&
			starts_with_any_case(w->plain.bytes, BASIC_SCHEME);

	if (!is_basic &&
	    placeholder_find(c, &w->plain, 0, w->plain_length, false) == w->plain_length)
		return STEP_ON;
	if (!swap_ready(c))
		return STEP_YIELD;
	step = c->http2.kind == FIELD_PATH && place_is_wanted(c)
		   ? http2_look_past_path(c, w, c->http2.indexing)
		   : STEP_ON;
	if (step == STEP_ON && is_basic)
		step = swap_basic(c, w, LENGTH(BASIC_SCHEME));
	if (step == STEP_ON && !w->swap_count)
		step = swap_plain(c, &w->secret);
	if (step != STEP_ON || !w->swap_count)
		return step;

	enum reason reason =
	    http2_recode(w) ? swap_begin(c, &w->secret, w->span, false) : REASON_HPACK_NO_FIT;

	if (reason) {
		w->swap_count = 0;
		return refuse(c, &w->secret, reason);
	}
	// The edit of a path goes on over other fields. A placeholder that was refused beside the
	// swap must be judged again, and the pattern of Basic credentials renewed.
	if (c->http2.kind != FIELD_PATH && !w->refusal && !is_basic)
		recall_note(c, &w->secret);
	return STEP_ON;
}
