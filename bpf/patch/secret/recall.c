// Making the last swap again. A connection's requests repeat their credential, and the same bytes
// in the same place of a request for the same host come to the same edit.
//
// This shortcut remembers only those bytes, and asks the policy each time. It leaves to
// secret/swap.c whatever is cut, framed, refused or not yet proven.
#include "private.h"

// recall_fits says that the bytes at the parser's place are all there, with no framing among them.
INLINE bool recall_fits(const struct connection *c, const struct secret_work *w, u32 length)
{
	return takes(SHORTCUT_RECALL) && length - (u32)sizeof(u64) <= RECALL_SIZE - sizeof(u64) &&
	       w->ahead.at + length <= content_end(c, &w->framing) &&
	       c->parser.request.host == HOST_AGREES;
}

// Which rules a field is read by, besides those of its place.
INLINE u32 recall_kind(const struct connection *c)
{
	return c->http2.in_block ? 1 + c->http2.kind : 0;
}

GLOBAL int recall_note(struct connection *c, struct secret_work *w)
{
	if (!c || !w || !c->edit.secret || !key_is_proven(c, c->edit.secret) ||
	    !recall_fits(c, w, c->edit.length))
		return 0;

	struct recall *r = &c->recall;

	r->match = w->swaps[0];
	r->name_id = c->parser.name_id;
	r->place = c->parser.place;
	r->kind = recall_kind(c);
	r->length = c->edit.length;
	r->lead_length = 0;
	copy_words(r->sent, ahead_here(&w->tls), r->length);
	copy_words(r->swapped, &w->edit, r->length);
	return 0;
}

GLOBAL bool recall(struct connection *c, struct secret_work *w)
{
	if (!c || !w)
		return false;

	struct recall *r = &c->recall;
	struct parser *p = &c->parser;

	if (!recall_fits(c, w, r->length) || c->edit.length || w->ahead.at < w->ahead.released ||
	    r->place != p->place || r->name_id != p->name_id || r->kind != recall_kind(c) ||
	    !key_is_proven(c, r->match.secret) ||
	    !words_equal(ahead_here(&w->tls), r->sent, r->length, RECALL_SIZE))
		return false;
	w->match = r->match;
	if (swap_repeat(c, w))
		return false;
	sent_value(c, &w->match);
	soil(&w->tls, r->length);
	copy_words(&w->edit, r->swapped, r->length);
	edit_begin(c, w->ahead.at, r->length);
	c->edit.secret = r->match.secret;
	c->edit.recalled = true;
	w->swaps[0] = w->match;
	w->swap_count = 1;
	return true;
}
