// Noting the method and path of each request, for the rules of its secrets and for reports.
#include "private.h"

static const struct request_lines no_lines;

// If a connection finds no room for its lines, its requests match no rule. The count tells the
// diagnosis why.
INLINE struct request_lines *lines_make(struct connection *c)
{
	struct request_lines *lines = lines_of(c);

	if (likely(lines) || insert(&request_lines, lines_key(c), &no_lines))
		return lines ?: lines_of(c);
	if (lines_are_wanted(c))
		count(c->key.pod, REASON_CONNECTIONS_FULL);
	return NULL;
}

GLOBAL int line_begin(struct connection *c)
{
	if (!c)
		return 0;

	struct request_line line = {.request = line_number(c),
				    .is_ambiguous = !lines_are_wanted(c)};

	if (c->parser.protocol != PROTOCOL_HTTP2) {
		first_line_of(c)->noted = line;
		first_line_of(c)->short_end = 0;
		return 0;
	}

	struct request_lines *lines = lines_make(c);

	if (lines) {
		*stream_slot(lines, c->http2.stream) = line;
		if (lines_are_wanted(c))
			lines->last_stream = c->http2.stream;
	}
	return 0;
}

INLINE void lines_forget(struct connection *c)
{
	bpf_map_delete_elem(&request_lines, lines_key(c));
}

INLINE u64 note_make_short(struct first_line *line, union note note, const u8 *text, u32 length)
{
	note.is_short = true;
	note.length = length;
	note.position = line->short_end;
	line->short_end += length;
	copy_short(&line->short_texts[at_most(note.position, METHOD_SIZE)], text, length,
		   SHORT_PATH_MAX);
	return note.word;
}

// note_make completes a note that has its flags, by copying the text into its place.
GLOBAL u64 note_make(struct connection *c, u64 flags, struct text *text, u32 from, u32 to)
{
	union note note = {flags};
	u32 i;

	if (!c || !text)
		return 0;
	note.is_set = true;
	if (c->parser.protocol != PROTOCOL_HTTP2 && first_line_of(c)->short_end <= METHOD_SIZE &&
	    to - from <= SHORT_PATH_MAX)
		return note_make_short(first_line_of(c), note, text_at(text, from), to - from);

	struct request_lines *lines = lines_make(c);

	if (!lines) {
		note.is_ambiguous = true;
		return note.word;
	}

	u64 *end = &lines->ends[masked(note.in_table, 1)];

	note.length = min(to - from, NOTED_PATH_MAX);
	note.is_ambiguous |= to - from > NOTED_PATH_MAX;
	note.position = *end;
	*end += note.length;
	if (likely(note.length <= min(note_room(note), EVENT_PATH_SIZE)))
		copy_short(note_at(lines, note, 0), text_at(text, from), note.length,
			   EVENT_PATH_SIZE);
	else
		for_range (i, 0, note.length)
			*note_at(lines, note, i) = *text_at(text, from + i);
	// A large table would go on to name texts that the ring has lost.
	if (c->http2.has_large_table && lines_are_wanted(c) &&
	    lines->ends[true] > TABLE_RING_SIZE - NOTED_PATH_MAX)
		c->http2.held_stale |= STALE_ENTRY;
	return note.word;
}

GLOBAL u64 note_method(struct connection *c, bool in_table, struct text *text, u32 from, u32 to)
{
	union note note = {.in_table = in_table,
			   .is_ambiguous = method_is_ambiguous(text, from, to)};

	return note_make(c, note.word, text, from, min(to, from + METHOD_SIZE));
}

GLOBAL u64 note_target(struct connection *c, bool in_table, struct text *text, u32 from, u32 to)
{
	u32 end = path_end(text, from, to);
	union note note = {.in_table = in_table,
			   .is_ambiguous = path_is_ambiguous(text, from, end) ||
					   query_is_ambiguous(text, end, to)};

	return note_make(c, note.word, text, from, end);
}

GLOBAL enum step line_refuse(struct connection *c, struct request_work *w, enum reason reason)
{
	if (!c || !w)
		return STEP_FAIL;
	evidence_refusal(c, &w->secret, reason);
	if (!reason_is_of_request(reason))
		return fail(w, reason);
	request_report(c, &w->secret, reason, w->match.secret);
	c->reason = reason;
	return fail(w, REASON_UNCOUNTED);
}

GLOBAL enum step line_set_ambiguous(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct request_line *line = line_of(c);

	if (!line)
		return STEP_ON;
	line->is_ambiguous = true;
	if (!line->allowed || !c->parser.request.swapped)
		return STEP_ON;
	w->match.secret = line->allowed;
	return line_refuse(c, w, REASON_REQUEST_AMBIGUOUS);
}

GLOBAL enum step line_set(struct connection *c, struct request_work *w, enum field_kind kind,
			  u64 note)
{
	struct request_line *line = c ? line_of(c) : NULL;

	if (!line)
		return STEP_ON;

	union note *own = kind == FIELD_PATH ? &line->path : &line->method;
	bool is_first = !own->word || (kind == FIELD_METHOD && line->method_is_ahead);

	if (!is_first || !note)
		return line_set_ambiguous(c, w);
	own->word = note;
	line->method_is_ahead &= kind == FIELD_PATH;
	return STEP_ON;
}

GLOBAL int line_label(struct connection *c, enum field_kind kind, u64 note)
{
	struct request_line *line = c ? line_of(c) : NULL;

	if (!line)
		return 0;
	line->is_ambiguous = true;
	*(kind == FIELD_PATH ? &line->path : &line->method) = (union note){note};
	return 0;
}

GLOBAL bool line_lacks(struct connection *c, enum field_kind kind)
{
	struct request_line *line = c ? line_of(c) : NULL;

	return line && !line->is_ambiguous &&
	       !(kind == FIELD_PATH ? line->path.word : line->method.word);
}

INLINE void line_expect_method(struct connection *c, u64 note)
{
	struct request_line *line = line_of(c);

	if (line) {
		line->method.word = note;
		line->method_is_ahead = true;
	}
}
