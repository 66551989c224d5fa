// Finding a text that was sent, and writing what the pod had in its place.
//
// The search compares a rolling hash, as Karp and Rabin do. So it needs no value, it outlasts a
// rotation, and its time does not depend on how near a miss is.
#include "private.h"

// stretch_find gives the first offset from which the pattern's length of text has no byte below its
// bound, or `to`. It reads from the end of that, and so passes most of JSON unseen.
GLOBAL u32 stretch_find(const struct pattern *pattern, struct text *text, u32 from, u32 to)
{
	if (!pattern || !text)
		return to;

	u32 unread = pattern->length;

	repeat (4 * TEXT_MAX) {
		if (from + pattern->length > to)
			break;
		if (!unread)
			return from;

		u64 known = first_bytes(unread);

		unread -= min(unread, sizeof(u64));

		u64 below =
		    known & bytes_below(load64(text_at(text, from + unread)), pattern->bound);

		if (below) {
			from += unread + first_marked(below) + 1;
			unread = pattern->length;
		}
	}
	return to;
}

#define PATTERN_FOUND (1ULL << 32)

// stretch_search gives the offset of the pattern with PATTERN_FOUND, or where to go on once the
// stretch has ended.
GLOBAL u64 stretch_search(const struct pattern *pattern, struct text *text, u32 from, u32 to)
{
	if (!pattern || !text || from + pattern->length > to)
		return to;

	u32 length = pattern->length, i;
	u64 hash = hash_extend(unknown_zero, text, from, length);
	u64 wanted = pattern->hash, weight = pattern->weight;

	for_range (i, 0, (to - from - length) / 8 + 1) {
		u32 at = from + 8 * i;
		const u8 *leaving = text_at(text, at), *entering = text_at(text, at + length);

		UNROLL
		for (u32 j = 0; j < 8; j++) {
			if (unlikely(hash == wanted))
				return at + j + length <= to ? PATTERN_FOUND | (at + j) : to;
			hash = hash * PATTERN_BASE + (entering[j] - leaving[j] * weight);
		}
		if (bytes_below(load64(entering), pattern->bound))
			return at + 8;
	}
	return to;
}

GLOBAL u32 mask_find(struct reply *reply, struct response_work *w, struct text *text, u32 from,
		     u32 to)
{
	if (!reply || !w || !text)
		return to;

	// The stack has no room for it.
	volatile struct search *s = &w->search;

	s->from = s->at = from;
	s->to = s->first = to;
	s->left = min(reply->sent.pattern_count, PATTERNS_MAX);
	repeat (PATTERNS_MAX *TEXT_MAX) {
		const struct pattern *p = s->left ? pattern_at(reply, s->left - 1) : NULL;

		if (!p)
			break;

		u32 end = min(s->first + p->length, s->to);
		u64 next = stretch_search(p, text, stretch_find(p, text, s->at, end), end);

		s->at = next;
		if (next < end)
			continue;
		if (next & PATTERN_FOUND && (s->at < s->first || p->length > w->found.length)) {
			s->first = s->at;
			w->found = *p;
		}
		s->at = s->from;
		s->left--;
	}
	return s->first;
}

// asker_of gives the client's direction, unless HTTP/1.1 has sent another request since the one
// that is being answered. Its lock is not held, which can only garble a label.
INLINE struct connection *asker_of(struct reply *reply)
{
	const struct parser *p = &reply->connection.parser;
	bool head_has_ended = p->state == IN_BODY || p->request.in_trailers;

	if (reply->sent.requests &&
	    reply->sent.requests != reply->response.answered + !head_has_ended)
		return NULL;
	return bpf_map_lookup_elem(&connections, &reply->connection.key);
}

// Its own frame keeps that of mask_write small.
GLOBAL int mask_label(struct reply *reply, struct response_work *w)
{
	if (!reply || !w)
		return 0;
	label_make(&reply->connection, asker_of(reply), &w->secret, PLACE_RESPONSE,
		   w->found.secret);
	return 0;
}

INLINE void mask_value(struct reply *reply, struct response_work *w, struct text *text, u32 at)
{
	placeholder_write(&reply->connection, w->found.tag, text, at, w->found.length);
	mask_label(reply, w);
	label_report(&reply->connection, &w->secret, REASON_MASKED, w->found.secret);
}

GLOBAL int mask_write(struct reply *reply, struct response_work *w, struct text *text, u32 at)
{
	if (!reply || !w)
		return 0;
	w->has_masked = true;
	soil(&w->tls, TEXT_MAX);
	if (w->found.secret) {
		mask_value(reply, w, text, at);
		return 0;
	}

	u32 digits = w->found.length, length = digits * 3 / 4, from = unknown_zero;

	base64_decode(&w->temporary, text, at, at + digits);
	repeat (TEXT_MAX) {
		u32 found = mask_find(reply, w, &w->temporary, from, length);

		if (found >= length)
			break;
		mask_value(reply, w, &w->temporary, found);
		from = found + w->found.length;
	}
	// Their value has made way for newer patterns.
	if (!from)
		text_fill(&w->temporary, 0, length, '*');
	base64_encode(text, at, digits, &w->temporary);
	w->found.length = digits;
	return 0;
}

INLINE enum step mask_edit(struct reply *reply, struct response_work *w, u32 length)
{
	struct connection *c = &reply->connection;

	return content_edit(c, &w->framing, length) ? fail(w, REASON_UNMASKABLE_ECHO)
						    : pass_over(c, length);
}

INLINE enum step mask_here(struct reply *reply, struct response_work *w)
{
	if (!swap_ready(&reply->connection))
		return STEP_YIELD;
	gather(&reply->connection, &w->framing, w->found.length);
	mask_write(reply, w, &w->field, 0);
	return mask_edit(reply, w, w->found.length);
}
