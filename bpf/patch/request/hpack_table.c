// The entries of the server's HPACK table: making one, and a field that names one.
//
// A value in the table is swapped again by each use, so the policy is asked each time. A refused
// placeholder goes out again, and is reported again.
#include "private.h"

// hpack_hold lists a value that enters the table, and gives its place, or HPACK_HELD_MAX if there
// is no room. destination_update looks there for those that are rotated or revoked.
GLOBAL u32 hpack_hold(struct connection *c, const struct match *swap)
{
	if (!c || !swap)
		return HPACK_HELD_MAX;

	struct http2 *h = &c->http2;

	UNROLL
	for (u32 i = 0; i < HPACK_HELD_MAX; i++)
		if (h->held[i].secret == swap->secret)
			return i;
	if (h->held_count >= HPACK_HELD_MAX) {
		h->held_count = HPACK_HELD_MAX + 1;
		return HPACK_HELD_MAX;
	}
	h->held[masked(h->held_count, HPACK_HELD_MAX - 1)] =
	    (struct held_value){swap->tag, swap->secret};
	return h->held_count++;
}

// The placeholder is listed too, so that a new policy brings a new connection. It takes a place
// from the list's end, until a value needs that. Its secret is inverted, so no value finds it.
GLOBAL int hpack_note_refusal(struct connection *c, struct request_work *w,
			      struct hpack_entry *entry)
{
	u32 i;

	if (!c || !w || !entry)
		return 0;
	if (w->refusal == REASON_SECRET_CHANGED || reason_is_of_request(w->refusal)) {
		c->http2.held_stale |= STALE_ENTRY;
		return 0;
	}
	for_range (i, 0, HPACK_HELD_MAX) {
		u32 place = HPACK_HELD_MAX - 1 - i;
		struct held_value *held = &c->http2.held[masked(place, HPACK_HELD_MAX - 1)];

		if (place < c->http2.held_count)
			break;
		if (held->tag && held->secret != ~w->refused.secret)
			continue;
		*held = (struct held_value){w->refused.tag, ~w->refused.secret};
		if (!entry->held) {
			entry->refused = place + 1;
			entry->refusal = w->refusal;
		}
		break;
	}
	return 0;
}

GLOBAL enum step hpack_repeat_refusal(struct connection *c, struct request_work *w)
{
	if (!c || !w || c->http2.held_stale || w->head.entry.refused <= c->http2.held_count)
		return STEP_ON;

	const struct hpack_entry *entry = &w->head.entry;
	const struct held_value *held =
	    &c->http2.held[masked(entry->refused - 1, HPACK_HELD_MAX - 1)];

	header_enter(c, entry->kind, w->head.name_id);
	w->match = (struct match){held->tag, ~held->secret};
	// Once in a request bounds the work that one byte can cause.
	if (evidence_is_unrefused(c, &w->secret)) {
		evidence_refusal(c, &w->secret, entry->refusal);
		request_report(c, &w->secret, entry->refusal, w->match.secret);
	}
	return STEP_ON;
}

INLINE void hpack_insert(struct connection *c, struct request_work *w, struct hpack_entry entry)
{
	u64 slot = masked(c->http2.inserted++, HPACK_ENTRIES - 1);
	struct hpack_entry *stored = &c->http2.entries[slot];
	u32 i;

	*stored = entry;
	c->http2.name_ids[slot] = c->parser.name_id;
	for_range (i, 0, w->swap_count) {
		struct match *swap = &w->swaps[masked(i, FIELD_SWAPS_MAX - 1)];
		u32 place = hpack_hold(c, swap);

		stored->held = place < stored->held ? stored->held : place + 1;
		stored->held_set |= 1 << place;
		stored->needs_host |= swap->needs_host;
	}
	if (unlikely(w->refusal))
		hpack_note_refusal(c, w, stored);
	if (unlikely(c->http2.has_large_table) && slot == HPACK_ENTRIES - 1)
		hpack_archive(c, w);
}

// hpack_repeat asks the policy for each value of the entry in the work area's head. Once in a
// request is enough, and bounds the work that one byte can cause.
GLOBAL enum reason hpack_repeat(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return REASON_UNCOUNTED;

	const struct hpack_entry *entry = &w->head.entry;
	u8 *asked = &c->parser.request.held_asked;
	u32 places = (entry->held_set | 1 << (entry->held - 1)) & ~*asked, i;

	*asked |= places;
	for_range (i, 0, entry->held) {
		struct held_value held = {};

		if (!(places >> i & 1))
			continue;
		if (i < HPACK_HELD_MAX)
			held = c->http2.held[masked(i, HPACK_HELD_MAX - 1)];
		w->match = (struct match){held.tag, held.secret, .needs_host = entry->needs_host};

		enum reason reason = swap_repeat(c, &w->secret);

		if (reason)
			return reason;
		sent_value(c, &w->match);
	}
	return 0;
}

// hpack_use is for the indexed field in the work area's head. A value cannot be taken out of it, so
// a refusal ends the connection.
INLINE enum step hpack_use(struct connection *c, struct request_work *w)
{
	const struct hpack_entry *entry = &w->head.entry;
	struct request *request = &c->parser.request;
	enum host_check host_ahead = request->host_ahead;

	if (entry->kind == FIELD_AUTHORITY || entry->kind == FIELD_HOST)
		return request_set_host(c, w, entry->host ?: HOST_DIFFERS);
	if (entry->kind == FIELD_ECHO)
		return request_set_echo(c, w);
	if (kind_overrides(entry->kind))
		return line_set_ambiguous(c, w);
	if (kind_is_of_line(entry->kind) && lines_are_noted(c) &&
	    line_set(c, w, entry->kind, http2_indexed_note(c, w)) != STEP_ON)
		return STEP_FAIL;
	if (!entry->held)
		return unlikely(entry->refused) ? hpack_repeat_refusal(c, w) : STEP_ON;
	if (c->http2.held_stale & STALE_VALUE)
		return c->http2.is_retired && !request->echoes ? STEP_ON
							       : fail(w, REASON_SECRET_CHANGED);
	header_enter(c, entry->kind, w->head.name_id);
	// A host that has yet to come is checked when it does.
	request->host_ahead = HOST_AGREES;

	enum reason reason = hpack_repeat(c, w);

	request->host_ahead = host_ahead;
	request->needs_host |= entry->needs_host;
	return reason ? line_refuse(c, w, reason) : STEP_ON;
}
