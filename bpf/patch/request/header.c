// What a header's name says of its value, and which host a request is for.
#include "private.h"

// header_read copies the token at `from` into the work area's header name, in lower case. It gives
// the offset of the first byte that is no part of it, or `to`.
GLOBAL u32 header_read(struct request_work *w, struct text *text, u32 from, u32 to)
{
	u32 i;

	if (!w || !text)
		return to;

	const u8 *name = text_at(text, from);

	w->header = (struct header_name){};
	// Names are short and many, and a plain loop is several times faster than an iterator.
	for (i = 0; i < HEADER_NAME_MASK; i++) {
		u8 lower = token_lower[name[i]];

		if (i >= to - from || !lower) {
			w->header_length = i;
			return from + i;
		}
		w->header.text[i] = lower;
	}
	w->header_length = HEADER_NAME_MASK;
	for_range (i, from + HEADER_NAME_MASK, to) {
		if (!token_lower[*text_at(text, i)])
			return i;
		w->header_length = HEADER_NAME_SIZE; // too long to be known
	}
	return to;
}

// header_is_echoed is for names that end like a credential's, but whose values servers send back,
// store or route by.
GLOBAL bool header_is_echoed(struct request_work *w)
{
	u32 i;

	if (!w)
		return true;
	for_range (i, 0, w->header_length) {
		const u8 *p = &w->header.text[masked(i, HEADER_NAME_MASK)];

		if (i && p[-1] != '-' && p[-1] != '_')
			continue;
		if (starts_with(p, "idempoten") || starts_with(p, "meta-") ||
		    starts_with(p, "meta_") || starts_with(p, "metadata") ||
		    starts_with(p, "websocket") || starts_with(p, "cache") ||
		    starts_with(p, "surrogate") || starts_with(p, "partition") ||
		    starts_with(p, "routing") || starts_with(p, "correlation") ||
		    starts_with(p, "continuation") || starts_with(p, "dedup") ||
		    starts_with(p, "csrf") || starts_with(p, "xsrf"))
			return true;
	}
	return false;
}

// header_may_be_special is true of each name that header_kind knows whole.
INLINE bool header_may_be_special(u8 first, u32 length)
{
	return header_initials[masked(length, COUNT_OF(header_initials) - 1)] >> first % 32 & 1;
}

// header_may_be_basic is true of each value, from its line's colon on, that has Basic credentials.
INLINE bool header_may_be_basic(const u8 *colon)
{
	const u8 *value = colon + LENGTH(": ");

	return colon[1] != ' ' || is_blank(value[0]) || starts_with_any_case(value, "basic");
}

INLINE enum field_kind header_kind_of_name(struct request_work *w)
{
	if (w->header_length >= HEADER_NAME_SIZE)
		return FIELD_OTHER;
	if (name_is(w, "authorization"))
		return FIELD_AUTHORIZATION;
#define return_if_it_is(literal, kind) \
	if (name_is(w, literal))       \
		return kind;
	CONTROL_HEADERS(return_if_it_is)
#undef return_if_it_is
	if (name_ends(w, "key") || name_ends(w, "token") || name_ends(w, "secret") ||
	    name_ends(w, "password") || name_ends(w, "auth") || name_ends(w, "authorization"))
		return header_is_echoed(w) ? FIELD_OTHER : FIELD_AUTHORIZATION;
	return FIELD_OTHER;
}

// header_kind is for the name that header_read has read. It also sets the work area's name_id.
INLINE enum field_kind header_kind(struct request_work *w, bool wants_id)
{
	u64 *id = wants_id && w->header_length < HEADER_NAME_SIZE
		      ? bpf_map_lookup_elem(&header_names, &w->header)
		      : NULL;

	w->name_id = id ? *id : 0;
	return header_kind_of_name(w);
}

// header_enter sets the place for a field's value. Where nothing may be swapped it is 0.
INLINE void header_enter(struct connection *c, enum field_kind kind, u64 name_id)
{
	u32 place = PLACE_HEADER | (name_id ? PLACE_NAMED_HEADER : 0);

	if (kind == FIELD_CREDENTIAL || kind == FIELD_AUTHORIZATION)
		place |= PLACE_AUTH;
	else if (kind != FIELD_OTHER)
		place = kind == FIELD_PATH ? PLACE_URL : 0;
	c->parser.place = place;
	c->parser.name_id = name_id;
}

// request_set_host fails if a value has already been swapped into a request for another host.
INLINE enum step request_set_host(struct connection *c, struct request_work *w,
				  enum host_check host)
{
	struct request *request = &c->parser.request;

	request->host = request->host == HOST_DIFFERS ? HOST_DIFFERS : host;
	return request->needs_host && request->host != HOST_AGREES
		   ? fail(w, REASON_WRONG_HOST_HEADER)
		   : STEP_ON;
}

// request_end_head is called before the last byte of a request's head may leave.
INLINE enum step request_end_head(struct connection *c, struct request_work *w)
{
	struct request *request = &c->parser.request;

	if (request_set_host(c, w, request->host ?: HOST_DIFFERS) != STEP_ON)
		return STEP_FAIL;
	request->swapped = request->needs_host = false;
	return STEP_ON;
}
