// Whether a secret's rules allow the method and path of a request, and telling of one that they
// do not.
#include "private.h"

// Bounds the work for a long path under many rules that have ** before their end.
#define ALLOW_STEPS_MAX (1 << 17)

INLINE void method_set(struct method *method, const u8 *text, u32 length)
{
	UNROLL
	for (u32 at = 0; at < METHOD_SIZE; at += sizeof(u64))
		store64(&method->text[at],
			at < length ? load64(&text[at]) & first_bytes(length - at) : 0);
}

// walk_load takes a note's text. It fails for one that is ambiguous or gone.
GLOBAL bool walk_load(struct connection *c, struct rule_walk *walk, u64 word)
{
	union note note = {word};

	if (!c || !walk || note.is_ambiguous || !note.is_set)
		return false;
	walk->note = note;
	if (note.is_short) {
		copy(walk->text, first_line_of(c)->short_texts + (u8)note.position, note.length,
		     SHORT_PATH_MAX);
		return true;
	}

	struct request_lines *lines = lines_of(c);

	// The stack has no room to keep it.
	note.word = ONCE(walk->note.word);
	if (!lines || !note_is_kept(lines, note))
		return false;

	u64 straight = at_most(min(note.length, note_room(note)), NOTED_PATH_MAX);

	copy(walk->text, note_at(lines, note, 0), straight, NOTED_PATH_MAX);
	note.word = ONCE(walk->note.word);
	if (unlikely(straight < note.length))
		copy(walk->text + straight, note_at(lines, note, straight), note.length - straight,
		     NOTED_PATH_MAX);
	return true;
}

INLINE bool methods_equal(const struct method *a, const struct method *b)
{
	u64 difference = 0;

	UNROLL
	for (u32 at = 0; at < METHOD_SIZE; at += sizeof(u64))
		difference |= load64(&a->text[at]) ^ load64(&b->text[at]);
	return !difference;
}

// method_bit gives the bit that the list's rules have for the noted method.
GLOBAL u32 method_bit(struct rule_walk *walk, const struct allow_list *list)
{
	u32 i;

	if (!walk || !list)
		return 0;
	for_range (i, 0, list->method_count)
		if (methods_equal(&list->methods[at_most(i, ALLOW_METHODS_MAX - 1)], &walk->method))
			return 1U << i;
	return 1U << ALLOW_METHODS_MAX;
}

// walk_byte gives 0 at the end of the path.
INLINE u8 walk_byte(const struct rule_walk *walk, u32 at)
{
	return at < walk->note.length ? walk->text[at_most(at, NOTED_PATH_MAX)] : 0;
}

INLINE bool ends_segment(u8 byte)
{
	return !byte || byte == '/';
}

// walk_step compares one byte of the path with a rule. It gives STEP_MORE until it knows whether
// they match. After a difference, the last ** takes one more byte: no earlier one need ever.
INLINE enum step walk_step(struct rule_walk *walk, const struct allow_list *list)
{
	u8 want = list->paths[masked(walk->in_rule, ALLOW_PATHS_SIZE - 1)];
	u8 have = walk_byte(walk, walk->in_path);

	if (want == have) {
		walk->in_rule++;
		walk->in_path++;
		return want ? STEP_MORE : STEP_ON;
	}
	if (want == ALLOW_ONE_SEGMENT && !ends_segment(have)) {
		walk->in_rule += ends_segment(walk_byte(walk, ++walk->in_path));
		return STEP_MORE;
	}
	if (want == ALLOW_ANY_SEGMENTS && ends_segment(have)) {
		walk->after_any = ++walk->in_rule;
		walk->any_end = walk->in_path;
		return list->paths[masked(walk->in_rule, ALLOW_PATHS_SIZE - 1)] ? STEP_MORE
										: STEP_ON;
	}
	if (!walk->after_any || walk->any_end >= walk->note.length)
		return STEP_FAIL;
	walk->in_rule = walk->after_any;
	walk->in_path = ++walk->any_end;
	return STEP_MORE;
}

// walk_rule gives STEP_MORE if the walk has run out of steps.
GLOBAL enum step walk_rule(struct rule_walk *walk, const struct allow_list *list)
{
	if (!walk || !list)
		return STEP_FAIL;
	walk->in_path = walk->after_any = 0;
	repeat (ALLOW_STEPS_MAX - walk->steps) {
		enum step step = walk_step(walk, list);

		walk->steps++;
		if (step != STEP_MORE)
			return step;
	}
	return STEP_MORE;
}

INLINE enum reason walk_rules(struct rule_walk *walk, const struct allow_list *list)
{
	u32 i;

	for_range (i, 0, list->rule_count) {
		const struct allow_rule *rule = &list->rules[masked(i, ALLOW_RULES_MAX - 1)];

		walk->in_rule = rule->path;

		enum step step =
		    rule->methods & walk->method_bit ? walk_rule(walk, list) : STEP_FAIL;

		if (step != STEP_FAIL)
			return step == STEP_ON ? 0 : REASON_REQUEST_AMBIGUOUS;
	}
	return REASON_REQUEST_NOT_ALLOWED;
}

GLOBAL enum reason allow_refusal(struct connection *c, struct secret_work *w)
{
	if (!c || !w)
		return REASON_REQUEST_AMBIGUOUS;

	struct request_line *line = line_of(c);

	if (!line || line->is_ambiguous || !walk_load(c, &w->walk, line->method.word))
		return REASON_REQUEST_AMBIGUOUS;
	method_set(&w->walk.method, w->walk.text, w->walk.note.length);
	if (!walk_load(c, &w->walk, line->path.word))
		return REASON_REQUEST_AMBIGUOUS;
	if (line->allowed == w->match.secret)
		return 0;

	struct allow_list *list = bpf_map_lookup_elem(&allow_lists, &w->match.secret);

	if (!list)
		return REASON_SECRET_CHANGED;
	w->walk.steps = 0;
	w->walk.method_bit = method_bit(&w->walk, list);

	enum reason reason = walk_rules(&w->walk, list);

	// The memory of a list that has been deleted meanwhile may be another's.
	if (!bpf_map_lookup_elem(&allow_lists, &w->match.secret))
		return REASON_SECRET_CHANGED;
	if (!reason)
		line->allowed = w->match.secret;
	return reason;
}

INLINE void refusal_report(struct connection *c, struct secret_work *w, enum reason reason)
{
	w->refused = w->match;
	w->refusal = reason;
	if (!reason_is_of_request(reason)) {
		request_report(c, w, reason, w->match.secret);
		return;
	}
	// The server of a retired connection reads no further, and the client asks again.
	if (!c->http2.is_retired)
		request_report(c, w, reason, w->match.secret);
	// A request that is allowed could name this entry, and would have the placeholder too.
	if (c->http2.in_block && c->http2.indexing)
		c->http2.held_stale |= STALE_ENTRY;
}
