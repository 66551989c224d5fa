// Reporting on a request with its method and path, which the parsers have noted as the pod sent
// them.
#include "private.h"

// label_from_line is for HTTP/1.1.
INLINE void label_from_line(struct request_label *label, struct connection *c)
{
	const struct first_line *line = first_line_of(c);

	if (line->request != c->parser.request.start)
		return;

	u32 method = at_most(line->method_length, METHOD_SIZE);

	UNROLL
	for (u32 at = 0; at < METHOD_SIZE; at += sizeof(u64))
		store64(&label->method.text[at],
			at < method ? load64(&line->text[at]) & first_bytes(method - at) : 0);
	label->path_length = line->length - method - LENGTH(" ");
	label->is_cut = true;
	copy_short(label->path, &line->text[method + LENGTH(" ")], label->path_length,
		   EVENT_PATH_SIZE);
}

// label_copy is note_copy, and quicker for a text that does not wrap.
INLINE u32 label_copy(u8 *to, const u32 size, struct request_lines *lines, union note note)
{
	if (unlikely(note.length > note_room(note) || !note_is_kept(lines, note)))
		return note_copy(to, size, lines, note);
	copy(to, note_at(lines, note, 0), min((u32)note.length, size), size);
	return note.length;
}

// label_from_notes is for HTTP/2.
INLINE void label_from_notes(struct request_label *label, struct connection *c, u32 stream)
{
	struct request_lines *lines = lines_of(c);
	struct request_line *line = lines ? stream_slot(lines, stream) : NULL;

	if (!line || line->request != stream)
		return;
	label_copy(label->method.text, METHOD_SIZE, lines, line->method);
	label->path_length = label_copy(label->path, EVENT_PATH_SIZE, lines, line->path);
	label->is_cut = label->path_length >= EVENT_PATH_SIZE;
}

INLINE u64 bytes_equal_to(u64 word, u8 byte)
{
	return bytes_below(word ^ EACH_BYTE(byte), 1);
}

// label_finish ends the path before its query, or at the end of its target, and gives the digest.
INLINE u64 label_finish(struct request_label *label, u64 digest)
{
	u32 length = min(label->path_length, EVENT_PATH_SIZE);

	UNROLL
	for (u32 at = 0; at < METHOD_SIZE; at += sizeof(u64))
		digest = digest_add(digest, load64(&label->method.text[at]));
	NO_UNROLL
	for (u32 at = 0; at < EVENT_PATH_SIZE && at < length; at += sizeof(u64)) {
		u64 word = load64(&label->path[at]), known = first_bytes(length - at);
		u64 ends = known & (bytes_below(word, ' ' + 1) | bytes_equal_to(word, '?') |
				    bytes_equal_to(word, '#'));

		if (ends) {
			label->path_length = at + first_marked(ends);
			label->is_cut = false;
			word &= ((ends & -ends) >> 7) - 1;
			return word ? digest_add(digest, word) : digest;
		}
		digest = digest_add(digest, word & known);
	}
	label->path_length = length;
	return digest + label->is_cut;
}

GLOBAL int label_make(struct connection *c, struct secret_work *w, u32 stream, u32 place,
		      u64 secret)
{
	if (!w)
		return 0;

	struct request_label *label = &w->request_event.request;

	label->method = (struct method){};
	label->path_length = label->is_cut = 0;
	label->place = place;
	if (c && c->parser.protocol == PROTOCOL_HTTP1)
		label_from_line(label, c);
	else if (c && c->parser.protocol == PROTOCOL_HTTP2)
		label_from_notes(label, c, stream);
	w->label_digest = label_finish(label, secret);
	return 0;
}

// It zeroes each run of letters from where a tag of the pod starts.
GLOBAL int label_hide(struct connection *c, struct secret_work *w)
{
	if (!c || !w)
		return 0;

	struct request_label *label = &w->request_event.request;
	u32 letters = unknown_zero, is_hiding = unknown_zero, i;

	for_range (i, 0, min(label->path_length, EVENT_PATH_SIZE)) {
		u8 *byte = &label->path[masked(i, EVENT_PATH_SIZE - 1)];

		if (!placeholder_letters[*byte]) {
			letters = is_hiding = unknown_zero;
		} else if (is_hiding) {
			*byte = 0;
		} else if (++letters >= TAG_SIZE && binding_of(c, load64(byte + 1 - TAG_SIZE))) {
			store64(byte + 1 - TAG_SIZE, 0);
			is_hiding = true;
		}
	}
	return 0;
}

GLOBAL int label_report(struct connection *c, struct secret_work *w, enum reason reason, u64 secret)
{
	if (!c || !w)
		return 0;

	struct subject subject = connection_subject(c, secret);
	struct request_event *event = &w->request_event;
	u64 now = bpf_ktime_get_boot_ns();
	struct pod_state *state = remember(&c->key.pod, reason, now, &subject);

	if (!state)
		return 0;
	if (reason_is_of_request(reason)) {
		event_fill(&event->event, c->key.pod, reason, now, &subject);
		bpf_map_update_elem(&refused_requests, &c->key.pod, event, BPF_ANY);
	}
	// The stack has no room for the key.
	w->journal_key = (struct journal_key){.pod = c->key.pod};
	journal_add(&w->journal_key, &state->tallies, reason, now, &subject, &event->request,
		    &w->label_digest);
	return 0;
}

INLINE void request_report(struct connection *c, struct secret_work *w, enum reason reason,
			   u64 secret)
{
	bool is_wanted = reason != REASON_SWAPPED || journal_is_read();

	label_make(is_wanted ? c : NULL, w, c->http2.stream, c->parser.place, secret);
	label_hide(c, w);
	label_report(c, w, reason, secret);
}
