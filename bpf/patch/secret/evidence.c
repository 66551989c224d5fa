// Noting what becomes of each placeholder, for the diagnosis.
#include "private.h"

// So many letters after a tag tell a placeholder from any other credential.
#define TELLING_TAIL 12

// Those that maps/secrets draws after a tag, each as a bit from A on.
#define LETTER(c) (1U << ((c) - 'A'))
#define TAIL_LETTERS                                                                         \
	(LETTER('D') | LETTER('E') | LETTER('F') | LETTER('L') | LETTER('P') | LETTER('Q') | \
	 LETTER('T') | LETTER('U') | LETTER('V') | LETTER('X') | LETTER('Z'))

INLINE u64 request_number(const struct connection *c)
{
	return c->parser.protocol == PROTOCOL_HTTP2 ? c->http2.stream : c->parser.request.start;
}

INLINE struct binding_use *use_of(const struct connection *c, const struct match *match)
{
	struct binding_use *use =
	    match->secret
		? evidence_entry(&binding_uses, &(struct binding_key){c->key.pod, match->tag})
		: NULL;

	if (use && unlikely(use->secret != match->secret)) {
		use->secret = match->secret;
		use->refused_connection = use->refusal.first = use->refusal.last = 0;
	}
	return use;
}

INLINE bool use_was_refused_here(const struct binding_use *use, const struct connection *c)
{
	return use->refused_connection == c->id && use->refused_request == request_number(c);
}

GLOBAL bool evidence_is_unrefused(struct connection *c, struct secret_work *w)
{
	struct binding_use *use = c && w ? use_of(c, &w->match) : NULL;

	return use && !use_was_refused_here(use, c);
}

INLINE void evidence_swap(const struct connection *c, const struct match *swap)
{
	struct binding_use *use = use_of(c, swap);

	if (!use || unlikely(use_was_refused_here(use, c)))
		return;
	use->last_swap = bpf_ktime_get_boot_ns();
	if (unlikely(!use->first_swap))
		use->first_swap = use->last_swap;
}

GLOBAL int evidence_refusal(struct connection *c, struct secret_work *w, enum reason reason)
{
	// After either, the client asks again on a new connection.
	if (!c || !w || reason == REASON_SECRET_CHANGED || c->http2.is_retired)
		return 0;

	struct binding_use *use = use_of(c, &w->match);

	if (!use)
		return 0;
	use->refused_connection = c->id;
	use->refused_request = request_number(c);

	struct subject subject = connection_subject(c, 0);

	sighting_fill(&use->refusal, reason, &subject);
	return 0;
}

INLINE void sign_note(const struct connection *c, enum sign sign)
{
	struct subject subject = connection_subject(c, 0);

	sighting_note(c->key.pod, sign, &subject);
}

GLOBAL int evidence_sign(struct connection *c, enum sign sign)
{
	if (c)
		sign_note(c, sign);
	return 0;
}

INLINE bool is_tail_letter(u8 byte)
{
	u32 number = byte - 'A';

	return number < 26 && TAIL_LETTERS >> number & 1;
}

INLINE bool placeholder_is_unbound(struct connection *c, struct text *text, u32 at)
{
	u32 i;

	for_range (i, 0, TELLING_TAIL)
		if (!is_tail_letter(*text_at(text, at + TAG_SIZE + i)))
			return false;
	// Such letters may come before a tag of the pod's, as in a kept prefix.
	for_range (i, 1, TAG_SIZE + 1)
		if (binding_of(c, load64(text_at(text, at + i))))
			return false;
	// With no other letter, this is the rest of a placeholder that was refused.
	for_range (i, 0, TAG_SIZE)
		if (!is_tail_letter(*text_at(text, at + i)))
			return true;
	return false;
}

INLINE void evidence_unknown_tag(struct connection *c, struct text *text, u32 at, u32 to)
{
	if (c->parser.place & (PLACE_AUTH | PLACE_URL | PLACE_LOGIN) &&
	    to - at >= TAG_SIZE + TELLING_TAIL && placeholder_is_unbound(c, text, at))
		sign_note(c, SIGN_UNBOUND_PLACEHOLDER);
}
