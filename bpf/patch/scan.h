// Content that may hold placeholders as they are, at any place: searching it, or skipping it.
#pragma once

#include "swap.h"

// scan takes content up to `to`, or up to what may be a placeholder. It says whether it found one.
INLINE bool scan(struct connection *c, struct work *w, u32 to, bool open)
{
	u32 found =
	    placeholder_find(c, &w->ahead.text, w->ahead.at, to, open && place_is_wanted(c));

	take(c, w, found - w->ahead.at);
	return found < to;
}

// scan_content is for content with no structure of its own, such as a body.
INLINE enum step scan_content(struct connection *c, struct work *w)
{
	return scan(c, w, content_end(c, w), true) ? swap_here(c, w) : STEP_ON;
}

// skip_content leaves the rest of the content unread.
INLINE enum step skip_content(struct connection *c)
{
	c->plaintext.skip = c->plaintext.left;
	c->plaintext.left = 0;
	return STEP_YIELD;
}

// body_step scans a body if some secret may be swapped there, and otherwise skips it.
GLOBAL int body_step(struct connection *c, struct work *w)
{
	if (!c || !w)
		return STEP_FAIL;
	if (place_is_wanted(c))
		return ahead_left(w) ? scan_content(c, w) : STEP_MORE;

	if (c->plaintext.request.body_seen)
		return skip_content(c);
	if (!ahead_left(w) && !ahead_is_final(w))
		return STEP_MORE;

	// Its start is looked at, so that a secret which is sent there in vain can be explained.
	u32 to = content_end(c, w);
	u32 found = placeholder_find(c, &w->ahead.text, w->ahead.at, to, false);

	c->plaintext.request.body_seen = true;

	if (found < to)
		refuse(c, w,
		       placeholder_match(c, w, load64(text_at(&w->ahead.text, found)))
			   ?: REASON_NONE);
	return skip_content(c);
}
