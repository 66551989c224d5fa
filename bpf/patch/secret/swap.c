// Deciding on a swap, and turning it into an edit.
#include "private.h"

// A secret can be replaced while it is read. Then it is read again, this many times for a packet.
#define SECRET_RETRIES 4

GLOBAL enum step refuse(struct connection *c, struct secret_work *w, enum reason reason)
{
	if (!c || !w || reason == REASON_UNCOUNTED)
		return STEP_ON;
	if (!match_is_current(c, w))
		reason = REASON_SECRET_CHANGED;
	if (reason == REASON_SECRET_CHANGED && w->retries++ < SECRET_RETRIES)
		return STEP_AGAIN;
	evidence_refusal(c, w, reason);
	refusal_report(c, w, reason);
	return STEP_ON;
}

INLINE bool swaps_add(struct secret_work *w)
{
	if (w->swap_count >= FIELD_SWAPS_MAX)
		return false;
	w->swaps[masked(w->swap_count++, FIELD_SWAPS_MAX - 1)] = w->match;
	return true;
}

// swap_expect_all has the edit expect the bytes that have been seen too, since tls/record_move.c
// may have to write them elsewhere.
INLINE void swap_expect_all(struct secret_work *w, struct edit *edit)
{
	text_copy(&w->temporary, 0, &w->ahead.text, w->ahead.at, edit->known);
	text_copy(&w->temporary, edit->known, &w->expected, 0, edit->length - edit->known);
	text_copy(&w->expected, 0, &w->temporary, 0, edit->length);
	edit->known = 0;
}

GLOBAL enum reason swap_begin(struct connection *c, struct secret_work *w, u32 length, bool is_bare)
{
	u32 i;

	if (!c || !w)
		return REASON_UNCOUNTED;

	enum reason reason = content_edit(c, &w->framing, length);

	if (reason)
		return reason;
	c->edit.secret = w->swap_count == 1 ? w->swaps[0].secret : 0;
	c->edit.divisible = is_bare && c->edit.length == length && length > DIVISIBLE_ABOVE;
	for_range (i, 0, w->swap_count) {
		struct match *swap = &w->swaps[masked(i, FIELD_SWAPS_MAX - 1)];

		crowd_add(c, swap->secret, swap->length - swap->shortfall);
		swap_enter(c, w, swap);
		sent_value(c, swap);
	}
	if (c->edit.unproven)
		swap_expect_all(w, &c->edit);
	return 0;
}

GLOBAL enum step swap_here(struct connection *c, struct secret_work *w)
{
	if (!c || !w)
		return STEP_FAIL;
	if (recall(c, w))
		return pass_over(c, c->edit.length);

	u32 count = gather(c, &w->framing, TAG_SIZE);
	u64 tag = load64(&w->field);

	if (count < TAG_SIZE)
		return !w->gather.closed && !ahead_is_final(&w->tls) &&
			       placeholder_may_start(c, tag, count)
			   ? STEP_HOLD
			   : pass_over(c, 1);
	if (!swap_ready(c))
		return STEP_YIELD;

	enum reason reason = placeholder_match(c, w, tag);
	u32 length = w->match.length;

	if (reason)
		return refuse_tag(c, w, reason);
	if (unlikely(w->match.shortfall))
		return STEP_SHORT;
	count = gather(c, &w->framing, length);
	reason = count < length && w->gather.closed ? REASON_PLACEHOLDER_ALTERED
						    : placeholder_compare(w, &w->field, 0, count);
	if (!reason && count < length) {
		// Its rest has yet to come. It is patched as it does, if its place is known.
		if (ahead_can_grow(&w->tls) ||
		    (!gather_can_predict(&w->framing, length) && !ahead_is_final(&w->tls)))
			return STEP_HOLD;
		reason = match_write(c, w, &w->field, 0, false);
		swap_expect(w, count, length);
	}
	w->swap_count = 0;
	swaps_add(w);
	reason = reason ?: match_write(c, w, &w->field, 0, true) ?: swap_begin(c, w, length, true);
	if (reason)
		return refuse_tag(c, w, reason);
	recall_note(c, w);
	return pass_over(c, length);
}

GLOBAL enum step swap_all(struct connection *c, struct secret_work *w, struct text *text,
			  u32 length)
{
	u32 at = unknown_zero;

	if (!c || !w || !text)
		return STEP_FAIL;
	w->shrunk = 0;
	repeat (TEXT_MAX) {
		u32 end = length - w->shrunk;

		at = placeholder_find(c, text, at, end, false);
		if (at >= end)
			break;

		enum reason reason = placeholder_match(c, w, load64(text_at(text, at)));

		if (!reason)
			reason = w->match.length > end - at
				     ? REASON_PLACEHOLDER_ALTERED
				     : placeholder_compare(w, text, at, w->match.length);
		if (!reason && !swaps_add(w))
			reason = REASON_FIELD_TOO_LONG;
		// A write that fails has spoilt the text, so all that was swapped in it is given
		// up.
		if (!reason && match_write(c, w, text, at, true)) {
			w->swap_count = 0;
			return refuse(c, w, REASON_SECRET_CHANGED);
		}
		if (reason && refuse(c, w, reason) == STEP_AGAIN)
			return STEP_AGAIN;
		at += reason ? TAG_SIZE : w->match.length;
		if (!reason) {
			text_close_up(text, at, end, w->match.shortfall);
			at -= w->match.shortfall;
			w->shrunk += w->match.shortfall;
		}
	}
	return STEP_ON;
}

INLINE enum step swap_plain(struct connection *c, struct secret_work *w)
{
	enum step step = swap_all(c, w, &w->plain, w->plain_length);

	w->plain_length -= w->shrunk;
	return step;
}
