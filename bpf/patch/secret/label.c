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

	method_set(&label->method, line->text, method);
	label->path_length = line->length - method - LENGTH(" ");
	label->is_cut = true;
	copy_short(label->path, &line->text[method + LENGTH(" ")], label->path_length,
		   EVENT_PATH_SIZE);
}

// note_copy fills as much of a buffer as it can, and gives the note's length.
INLINE u32 note_copy(u8 *to, const u32 size, struct request_lines *lines, union note note)
{
	u32 length = note_is_kept(lines, note) ? note.length : 0, i;

	for_range (i, 0, min(length, size))
		to[at_most(i, size - 1)] = *note_at(lines, note, i);
	return length;
}

// note_is_straight says that a text can be read without regard to its ring.
INLINE bool note_is_straight(const struct request_lines *lines, union note note)
{
	return likely(note.length <= note_room(note) && note_is_kept(lines, note));
}

// label_from_notes is for HTTP/2.
INLINE void label_from_notes(struct request_label *label, struct connection *c, u32 stream)
{
	struct request_lines *lines = lines_of(c);
	struct request_line *line = lines ? stream_slot(lines, stream) : NULL;

	if (!line || line->request != stream)
		return;

	union note method = line->method, path = line->path;

	if (note_is_straight(lines, method))
		method_set(&label->method, note_at(lines, method, 0), method.length);
	else
		note_copy(label->method.text, METHOD_SIZE, lines, method);
	label->path_length = path.length;
	if (note_is_straight(lines, path))
		copy_short(label->path, note_at(lines, path, 0), (u32)path.length, EVENT_PATH_SIZE);
	else
		label->path_length = note_copy(label->path, EVENT_PATH_SIZE, lines, path);
	label->is_cut = label->path_length >= EVENT_PATH_SIZE;
}

INLINE u64 bytes_equal_to(u64 word, u8 byte)
{
	return bytes_below(word ^ EACH_BYTE(byte), 1);
}

// label_finish ends the path before its query, or at the end of its target, and gives the digest.
GLOBAL u64 label_finish(struct request_label *label, u64 digest)
{
	if (!label)
		return 0;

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

GLOBAL int label_read(struct connection *c, struct secret_work *w, u32 stream, u32 place)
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
	return 0;
}

GLOBAL int label_zero_tags(struct connection *c, struct secret_work *w)
{
	if (!c || !w)
		return 0;

	struct request_label *label = &w->request_event.request;
	u64 letters = 0; // a bit for each byte so far

	NO_UNROLL
	for (u32 at = 0; at < EVENT_PATH_SIZE && at < ONCE(label->path_length); at++) {
		letters = letters << 1 | placeholder_letters[label->path[at]];

		u8 *tag = &label->path[masked(at + 1 - TAG_SIZE, EVENT_PATH_SIZE - 1)];

		if (at + 1 >= TAG_SIZE && unlikely((u8)letters == 0xff) &&
		    binding_of(c, load64(tag)))
			store64(tag, 0);
	}
	return 0;
}

INLINE void label_make(struct connection *c, struct connection *asker, struct secret_work *w,
		       u32 place, u64 secret)
{
	label_read(asker, w, c->http2.stream, place);
	w->label_digest = label_finish(&w->request_event.request, secret);
	if (w->request_event.request.path_length >= TAG_SIZE)
		label_zero_tags(c, w);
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

	label_make(c, is_wanted ? c : NULL, w, c->parser.place, secret);
	label_report(c, w, reason, secret);
}
