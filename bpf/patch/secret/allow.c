// Whether a secret's rules allow the method and path of a request, and telling of one that they
// do not.
#include "private.h"

// Bounds the work for a long path under many rules that have ** before their end.
#define ALLOW_STEPS_MAX (1 << 17)

INLINE bool line_is_plain(const struct request_lines *lines, const struct request_line *line)
{
	return !line->is_ambiguous && !line->method.is_ambiguous && !line->path.is_ambiguous &&
	       note_is_kept(lines, line->method) && note_is_kept(lines, line->path);
}

INLINE u32 note_copy(u8 *to, const u32 size, struct request_lines *lines, union note note)
{
	u32 length = note_is_kept(lines, note) ? note.length : 0, i;

	for_range (i, 0, min(length, size))
		to[at_most(i, size - 1)] = *note_at(lines, note, i);
	return length;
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
GLOBAL u32 method_bit(struct rule_walk *walk, const struct allow_list *list,
		      struct request_lines *lines, u64 method)
{
	u32 i;

	if (!walk || !list || !lines)
		return 0;
	note_copy(walk->method.text, METHOD_SIZE, lines, (union note){method});
	for_range (i, 0, list->method_count)
		if (methods_equal(&list->methods[at_most(i, ALLOW_METHODS_MAX - 1)], &walk->method))
			return 1U << i;
	return 1U << ALLOW_METHODS_MAX;
}

// walk_byte gives 0 at the end of the path.
INLINE u8 walk_byte(struct request_lines *lines, union note path, u32 at)
{
	return at < path.length ? *note_at(lines, path, at) : 0;
}

INLINE bool ends_segment(u8 byte)
{
	return !byte || byte == '/';
}

// walk_step compares one byte of the path with a rule. It gives STEP_MORE until it knows whether
// they match. After a difference, the last ** takes one more byte: no earlier one need ever.
INLINE enum step walk_step(struct rule_walk *walk, const struct allow_list *list,
			   struct request_lines *lines, union note path)
{
	u8 want = list->paths[masked(walk->in_rule, ALLOW_PATHS_SIZE - 1)];
	u8 have = walk_byte(lines, path, walk->in_path);

	if (want == have) {
		walk->in_rule++;
		walk->in_path++;
		return want ? STEP_MORE : STEP_ON;
	}
	if (want == ALLOW_ONE_SEGMENT && !ends_segment(have)) {
		walk->in_rule += ends_segment(walk_byte(lines, path, ++walk->in_path));
		return STEP_MORE;
	}
	if (want == ALLOW_ANY_SEGMENTS && ends_segment(have)) {
		walk->after_any = ++walk->in_rule;
		walk->any_end = walk->in_path;
		return list->paths[masked(walk->in_rule, ALLOW_PATHS_SIZE - 1)] ? STEP_MORE
										: STEP_ON;
	}
	if (!walk->after_any || walk->any_end >= path.length)
		return STEP_FAIL;
	walk->in_rule = walk->after_any;
	walk->in_path = ++walk->any_end;
	return STEP_MORE;
}

// walk_rule gives STEP_MORE if the walk has run out of steps.
GLOBAL enum step walk_rule(struct rule_walk *walk, const struct allow_list *list,
			   struct request_lines *lines)
{
	if (!walk || !list || !lines)
		return STEP_FAIL;
	walk->in_path = walk->after_any = 0;
	repeat (ALLOW_STEPS_MAX - walk->steps) {
		enum step step = walk_step(walk, list, lines, (union note){ONCE(walk->path)});

		walk->steps++;
		if (step != STEP_MORE)
			return step;
	}
	return STEP_MORE;
}

INLINE enum reason walk_rules(struct rule_walk *walk, const struct allow_list *list,
			      struct request_lines *lines)
{
	u32 i;

	for_range (i, 0, list->rule_count) {
		const struct allow_rule *rule = &list->rules[masked(i, ALLOW_RULES_MAX - 1)];

		walk->in_rule = rule->path;

		enum step step =
		    rule->methods & walk->method_bit ? walk_rule(walk, list, lines) : STEP_FAIL;

		if (step != STEP_FAIL)
			return step == STEP_ON ? 0 : REASON_REQUEST_AMBIGUOUS;
	}
	return REASON_REQUEST_NOT_ALLOWED;
}

GLOBAL enum reason allow_refusal(struct connection *c, struct secret_work *w)
{
	if (!c || !w)
		return REASON_REQUEST_AMBIGUOUS;

	struct request_lines *lines = lines_of(c);
	struct request_line *line = line_of(c, lines);

	if (!line || !line_is_plain(lines, line))
		return REASON_REQUEST_AMBIGUOUS;
	if (line->allowed == w->match.secret)
		return 0;

	struct allow_list *list = bpf_map_lookup_elem(&allow_lists, &w->match.secret);

	if (!list)
		return REASON_SECRET_CHANGED;
	w->walk = (struct rule_walk){.path = line->path.word};
	w->walk.method_bit = method_bit(&w->walk, list, lines, line->method.word);

	enum reason reason = walk_rules(&w->walk, list, lines);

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
