// HTTP/2 frames and field blocks: RFC 9113.
#include "private.h"

enum http2_state {
	HTTP2_HEAD = 0, // at the start of a field
	HTTP2_VALUE = 1,
};

INLINE bool entry_asks_for_compression(const struct connection *c, const struct hpack_entry *entry)
{
	return entry->kind == FIELD_ACCEPT_ENCODING && !entry->is_identity &&
	       encoding_is_unwanted(c);
}

// http2_pass_indexed is a shortcut for the commonest field: one byte that names an entry with no
// value or placeholder in it, no host but the connection's, and nothing else to be noted or
// changed.
INLINE bool http2_pass_indexed(struct connection *c, struct request_work *w)
{
	u32 index = ahead_here(&w->tls)[0] - HPACK_INDEXED, age = index - HPACK_STATIC_ENTRIES - 1;
	struct request *request = &c->parser.request;

	if (index > HPACK_STATIC_ENTRIES) {
		const struct hpack_entry *entry = &c->http2.entries[hpack_slot(c, age)];

		if (index >= 127 || age >= c->http2.inserted || entry->held || entry->refused ||
		    entry->kind == FIELD_ECHO || kind_overrides(entry->kind) ||
		    (lines_are_wanted(c) && kind_is_of_line(entry->kind)) ||
		    entry_asks_for_compression(c, entry))
			return false;
		if (entry->kind == FIELD_AUTHORITY || entry->kind == FIELD_HOST) {
			if (entry->host != HOST_AGREES || request->host)
				return false;
			request->host = HOST_AGREES;
		} else if (kind_is_of_line(entry->kind) && journal_is_read()) {
			line_label(c, entry->kind, c->http2.name_ids[hpack_slot(c, age)]);
		}
	} else if (index <= (lines_are_wanted(c) ? HPACK_PATH_INDEX : HPACK_AUTHORITY) ||
		   index == HPACK_HOST || index == HPACK_ACCEPT_ENCODING) {
		return false;
	} else if (index <= HPACK_PATH_INDEX && journal_is_read()) {
		line_label(c, index < HPACK_PATH_ROOT ? FIELD_METHOD : FIELD_PATH,
			   static_note(c, w, index));
	}
	take(c, &w->framing, 1);
	return true;
}

// http2_before_indexed does what may have to wait, and so comes before the field is consumed.
INLINE enum step http2_before_indexed(struct connection *c, struct request_work *w)
{
	if (entry_asks_for_compression(c, &w->head.entry))
		return http2_indexed_encoding(c, w);
	if (!lines_are_wanted(c) || w->head.entry.kind != FIELD_PATH || !w->head.entry.held ||
	    !line_lacks(c, FIELD_METHOD))
		return STEP_ON;
	w->span = w->head.end;
	return http2_look_past_path(c, w, 0) ?: hpack_head(c, w, 0, 0);
}

GLOBAL enum step http2_head(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	// Only a literal name makes it longer than an integer.
	gather(c, &w->framing,
	       ahead_here(&w->tls)[0] & 0x8f ? HPACK_INTEGER_ROOM : HEADER_LENGTH_MAX);

	enum step step = hpack_head(c, w, 0, 0);

	if (step == STEP_ON && w->head.indexed)
		step = http2_before_indexed(c, w);
	if (step != STEP_ON)
		return step;
	pass_over(c, w->head.end);
	if (w->head.indexed)
		return hpack_use(c, w);
	c->http2.kind = w->head.entry.kind;
	c->http2.indexing = w->head.indexing;
	c->parser.state = HTTP2_VALUE;
	header_enter(c, c->http2.kind, w->head.name_id);
	return STEP_ON;
}

// http2_control reads a value that may name the request's host or its method. One that is too long
// to read is taken for the worst.
GLOBAL enum step http2_control(struct connection *c, struct request_work *w,
			       struct hpack_entry *entry)
{
	if (!c || !w || !entry)
		return STEP_FAIL;

	bool is_read = w->string.end <= HEADER_LENGTH_MAX;
	u32 length = 0;

	if (is_read) {
		gather(c, &w->framing, w->string.end);

		enum step step = hpack_check(w, w->string.end);

		if (step != STEP_ON)
			return step;
		length = hpack_decode(w, &w->temporary);
		http2_label_literal(c, w, &w->temporary, length);
	}
	if (entry->kind == FIELD_AUTHORITY || entry->kind == FIELD_HOST) {
		entry->host = is_read ? host_check(c, &w->temporary, 0, length) : HOST_DIFFERS;
		return request_set_host(c, w, entry->host);
	}
	if (!is_read || method_echoes(&w->temporary, 0, length)) {
		entry->kind = FIELD_ECHO;
		return request_set_echo(c, w);
	}
	// An entry that echoes does not say which name it has.
	if (entry->kind == FIELD_ECHO)
		entry->kind = FIELD_METHOD_OVERRIDE;
	return entry->kind == FIELD_METHOD_OVERRIDE ? line_set_ambiguous(c, w) : STEP_ON;
}

GLOBAL enum step http2_value(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct hpack_entry entry = {.kind = c->http2.kind};
	bool is_encoding = entry.kind == FIELD_ACCEPT_ENCODING && encoding_is_unwanted(c);

	gather(c, &w->framing, HPACK_INTEGER_ROOM);

	enum step step = hpack_string(w, 0);
	u32 end = w->string.end;

	if (step != STEP_ON)
		return step == STEP_MORE && (is_encoding || (c->parser.place && place_is_wanted(c)))
			   ? STEP_HOLD
			   : step;
	if (lines_are_wanted(c) && kind_is_of_line(entry.kind) && !c->parser.name_id) {
		step = http2_line_value(c, w);
		if (step != STEP_ON)
			return step;
	}
	w->swap_count = w->refusal = 0;
	if (entry.kind == FIELD_ACCEPT_ENCODING)
		step = is_encoding ? http2_encoding(c, w, &entry) : STEP_ON;
	else if (entry.kind == FIELD_PATH_OVERRIDE)
		step = line_set_ambiguous(c, w);
	else if (entry.kind == FIELD_HOST ||
		 (entry.kind >= FIELD_PSEUDO && entry.kind != FIELD_PATH))
		step = http2_control(c, w, &entry);
	// The server of a retired connection reads no further. A value that entered the table now
	// could only make a later request reset the connection, before its GOAWAY.
	else if (c->parser.place && !c->http2.is_retired && !recall(c, &w->secret))
		step = http2_swap_value(c, w);
	if (step != STEP_ON)
		return step;
	if (c->http2.indexing)
		hpack_insert(c, w, entry);
	c->parser.state = HTTP2_HEAD;
	return pass_over(c, end);
}

INLINE enum step http2_end_block(struct connection *c, struct request_work *w)
{
	struct parser *p = &c->parser;

	c->http2.in_block = false;
	if (p->opaque || p->state != HTTP2_HEAD)
		return fail(w, REASON_HTTP_MALFORMED);
	if (request_end_head(c, w) != STEP_ON)
		return STEP_FAIL;
	// Streams are not told apart, so one request for another host, or for an echo, ends swaps
	// in all bodies.
	p->request.echoes = c->http2.echo_seen |= p->request.echoes;
	c->http2.other_host_seen |= !p->request.in_trailers && p->request.host != HOST_AGREES;
	p->request.host = c->http2.other_host_seen ? HOST_DIFFERS : HOST_AGREES;
	return STEP_ON;
}

// http2_edit_header makes the edit, if any, that the header of a HEADERS frame needs.
INLINE enum step http2_edit_header(struct connection *c, struct request_work *w)
{
	if (unlikely(c->http2.held_stale) && w->gather.stream > c->http2.last_stream)
		return http2_retire(c, w);
	return unlikely(c->tls.crowd >= STIR_FROM) ? http2_stir(c, w) : STEP_ON;
}

// http2_framing is called where a frame's content has ended.
GLOBAL enum step http2_framing(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct parser *p = &c->parser;
	struct http2 *h = &c->http2;
	struct gather *frame = &w->gather;

	if (h->in_block && h->flags & FLAG_END_HEADERS)
		return http2_end_block(c, w);
	if (p->padding)
		return frame_pass_padding(c, &w->framing);
	gather_begin(c, &w->framing);

	enum step step = frame_read(&w->framing);

	if (lines_are_wanted(c) && !h->in_block)
		http2_line_resume(c);
	// A header that has partly left could not retire the connection.
	if (step == STEP_MORE)
		return h->held_stale && !h->is_retired && ahead_left(&w->tls) ? STEP_HOLD : step;
	if (step != STEP_ON || frame->type == FRAME_PUSH_PROMISE ||
	    h->in_block != (frame->type == FRAME_CONTINUATION) ||
	    (h->in_block && frame->stream != h->stream))
		return fail(w, REASON_HTTP_MALFORMED);
	if (frame->type == FRAME_HEADERS && http2_edit_header(c, w) != STEP_ON)
		return STEP_YIELD;

	frame_enter(c, &w->framing);
	if (frame->type <= FRAME_HEADERS)
		h->body_open = !(frame->flags & FLAG_END_STREAM);
	if (frame->type == FRAME_DATA)
		p->place = PLACE_BODY;
	if (unlikely(frame->type == FRAME_RST_STREAM))
		sent_cancel(c, frame->stream);
	if (frame->type == FRAME_HEADERS) {
		h->in_block = true;
		p->request = (struct request){.in_trailers = frame->stream <= h->last_stream};
		if (p->request.in_trailers) {
			p->request.host = HOST_DIFFERS;
			p->request.echoes = h->echo_seen;
		} else {
			h->last_stream = frame->stream;
			if (lines_are_noted(c))
				line_begin(c);
		}
	}
	return STEP_ON;
}

INLINE enum step http2_content(struct connection *c, struct request_work *w)
{
	if (!c->http2.in_block)
		return c->http2.type == FRAME_DATA ? body_step(c, &w->secret) : skip_content(c);
	if (c->parser.state == HTTP2_VALUE)
		return http2_value(c, w);
	if (!ahead_left(&w->tls))
		return STEP_MORE;
	return takes(SHORTCUT_INDEXED) && http2_pass_indexed(c, w) ? STEP_ON : http2_head(c, w);
}
