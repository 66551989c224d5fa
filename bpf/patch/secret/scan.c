// Content that may hold placeholders as they are, at any place: searching it, or skipping it.
#include "private.h"

INLINE bool scan(struct connection *c, struct secret_work *w, u32 to, bool open)
{
	u32 found =
	    placeholder_find(c, &w->ahead.text, w->ahead.at, to, open && place_is_wanted(c));

	take(c, &w->framing, found - w->ahead.at);
	return found < to;
}

// A shorter stretch costs less to keep for a resend than to skip.
#define SKIPPED_MIN 1024

// body_scan skips a long stretch with no placeholder, since no decision rests on its bytes. The
// cursor would not skip into a short record before that is whole.
INLINE enum step body_scan(struct connection *c, struct secret_work *w)
{
	const struct record *last = &w->ahead.record;
	u32 from = w->ahead.at, to = content_end(c, &w->framing);

	if (to - from >= SKIPPED_MIN)
		take(c, &w->framing, sieve_pass(c, w, from, to) - from);

	bool found = scan(c, w, to, true);

	if (w->ahead.at - from < SKIPPED_MIN ||
	    (!last->closed && last->end - last->start < SKIPPED_MIN))
		return found ? swap_here(c, w) : STEP_ON;
	c->plaintext.skip = w->ahead.at - from;
	w->ahead.at = from;
	return STEP_YIELD;
}

GLOBAL enum step body_step(struct connection *c, struct secret_work *w)
{
	if (!c || !w)
		return STEP_FAIL;
	if (place_is_wanted(c))
		return ahead_left(&w->tls) ? body_scan(c, w) : STEP_MORE;

	if (c->parser.request.body_seen)
		return skip_content(c);
	if (!ahead_left(&w->tls) && !ahead_is_final(&w->tls))
		return STEP_MORE;

	// Its start is looked at, so that a secret which is sent there in vain can be explained.
	u32 to = content_end(c, &w->framing);
	u32 found = placeholder_find(c, &w->ahead.text, w->ahead.at, to, false);

	c->parser.request.body_seen = true;

	if (found < to)
		refuse(c, w,
		       placeholder_match(c, w, load64(text_at(&w->ahead.text, found)))
			   ?: REASON_UNCOUNTED);
	return skip_content(c);
}
