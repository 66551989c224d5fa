// Finding a pod's placeholders in text, and putting their values in their place.
#include "private.h"

// Inlined, it costs the verifier a tenth more.
GLOBAL bool tag_is_bound(struct connection *c, struct text *text, u32 at, u32 to)
{
	if (!c || !text)
		return false;
	if (binding_of(c, load64(text_at(text, at))))
		return true;
	evidence_unknown_tag(c, text, at, to);
	return false;
}

#define STRIDE 32

// letters_ahead gives the offset of the first run of TAG_SIZE letters that starts in the stride. It
// has no branch: in Base64 every second byte is a letter, and none could be predicted.
INLINE u32 letters_ahead(struct text *text, u32 at)
{
	const u8 *bytes = text_at(text, at);
	u64 runs = 0;

	UNROLL
	for (u32 i = STRIDE + TAG_SIZE - 1; i > 0; i--) {
		runs = runs << 1 | placeholder_letters[bytes[i - 1]];
		barrier_var(runs);
	}
	runs &= runs >> 1;
	runs &= runs >> 2;
	runs &= runs >> 4;
	return likely(!runs) ? STRIDE : __builtin_ctzll(runs);
}

GLOBAL u32 placeholder_find(struct connection *c, struct text *text, u32 from, u32 to, bool open)
{
	if (!c || !text)
		return to;

	repeat (TEXT_MAX) {
		if (from >= to || (!open && to - from < TAG_SIZE))
			break;
		if (to - from >= 2 * STRIDE) {
			u32 ahead = letters_ahead(text, from);

			from += ahead;
			if (ahead == STRIDE)
				continue;
		}

		// A tag that starts anywhere in this window covers its last byte, so search from
		// there.
		u32 size = min(to - from, TAG_SIZE), letters = 0;

		UNROLL
		for (; letters < TAG_SIZE; letters++)
			if (letters == size ||
			    !placeholder_letters[*text_at(text, from + size - 1 - letters)])
				break;
		if (letters < size)
			from += size - letters;
		else if (size < TAG_SIZE || tag_is_bound(c, text, from, to))
			return from;
		else
			from++;
	}
	return to;
}

GLOBAL bool placeholder_may_start(struct connection *c, u64 letters, u32 count)
{
	struct pod *pod = c ? bpf_map_lookup_elem(&pods, &c->key.pod) : NULL;
	u32 i;

	if (!pod)
		return false;
	for_range (i, 0, pod->tag_count)
		if (!((pod->tags[masked(i, POD_SECRETS_MAX - 1)] ^ letters) << (64 - 8 * count)))
			return true;
	return false;
}

INLINE struct secret *match_secret(const struct secret_work *w)
{
	struct secret *secret = bpf_map_lookup_elem(&secrets, &w->match.secret);

	return secret && secret->tag == w->match.tag ? secret : NULL;
}

GLOBAL enum reason placeholder_match(struct connection *c, struct secret_work *w, u64 tag)
{
	struct binding *binding = c ? binding_of(c, tag) : NULL;

	if (!w || !binding)
		return REASON_UNCOUNTED;
	w->match = (struct match){.tag = tag, .secret = binding->secret};

	struct secret *secret = match_secret(w);

	if (!secret)
		return REASON_SECRET_CHANGED;
	w->match.length = min(secret->length, VALUE_SIZE_MAX);
	w->match.shortfall = secret->shortfall;
	return policy_refusal(c, w, secret);
}

// match_is_current says that the secret has not been replaced while it was read.
INLINE bool match_is_current(const struct connection *c, const struct secret_work *w)
{
	return binding_has(c, w->match.tag, w->match.secret);
}

INLINE struct value_chunk *match_chunk(const struct secret_work *w, u32 index)
{
	return bpf_map_lookup_elem(&values, &(struct value_key){w->match.secret, index});
}

GLOBAL enum reason placeholder_compare(struct secret_work *w, struct text *text, u32 at, u32 length)
{
	u32 i;

	if (!w || !text)
		return REASON_SECRET_CHANGED;
	for_range (i, 0, (length + VALUE_CHUNK_SIZE - 1) / VALUE_CHUNK_SIZE) {
		struct value_chunk *chunk = match_chunk(w, i);

		if (!chunk)
			return REASON_SECRET_CHANGED;
		if (!text_equal(text, at + i * VALUE_CHUNK_SIZE, (void *)chunk->placeholder,
				min(length - i * VALUE_CHUNK_SIZE, VALUE_CHUNK_SIZE)))
			return REASON_PLACEHOLDER_ALTERED;
	}
	return 0;
}

GLOBAL enum reason match_write(struct connection *c, struct secret_work *w, struct text *text,
			       u32 at, bool value)
{
	u32 i;

	if (!c || !w || !text)
		return REASON_SECRET_CHANGED;
	soil(&w->tls, at + w->match.length);
	for_range (i, 0, (w->match.length + VALUE_CHUNK_SIZE - 1) / VALUE_CHUNK_SIZE) {
		struct value_chunk *chunk = match_chunk(w, i);

		if (!chunk)
			return REASON_SECRET_CHANGED;
		copy_short(text_at(text, at + i * VALUE_CHUNK_SIZE),
			   value ? chunk->value : chunk->placeholder,
			   w->match.length - i * VALUE_CHUNK_SIZE, VALUE_CHUNK_SIZE);
	}
	return match_is_current(c, w) ? 0 : REASON_SECRET_CHANGED;
}

GLOBAL int placeholder_write(struct connection *c, u64 tag, struct text *text, u32 at, u32 length)
{
	struct binding *binding = c && text ? binding_of(c, tag) : NULL;
	u64 id = binding ? binding->secret : 0;
	struct secret *secret = bpf_map_lookup_elem(&secrets, &id);
	u32 known = secret ? min(secret->length, length) : 0, i;

	text_fill(text, at, at + length, tag);
	if (!c || !text)
		return 0;
	for_range (i, 0, (known + VALUE_CHUNK_SIZE - 1) / VALUE_CHUNK_SIZE) {
		struct value_chunk *chunk =
		    bpf_map_lookup_elem(&values, &(struct value_key){id, i});

		if (chunk)
			copy(text_at(text, at + i * VALUE_CHUNK_SIZE), chunk->placeholder,
			     known - i * VALUE_CHUNK_SIZE, VALUE_CHUNK_SIZE);
	}
	// A chunk that was replaced meanwhile may be another pod's by now.
	if (!binding_has(c, tag, id))
		text_fill(text, at, at + length, tag);
	return 0;
}

// swap_enter counts a swap, and notes in the request that it carries a value.
INLINE void swap_enter(struct connection *c, struct secret_work *w, const struct match *swap)
{
	struct binding *binding = binding_of(c, swap->tag);

	if (binding)
		__sync_fetch_and_add(&binding->swaps, 1);
	c->swaps++;
	evidence_swap(c, swap);
	request_report(c, w, REASON_SWAPPED, swap->secret);
	if (place_is_in_head(&c->parser)) {
		c->parser.request.swapped = true;
		c->parser.request.needs_host |= swap->needs_host;
	}
}

// Neither value nor policy changes under a secret's id. The secret stays in the map until the pod's
// generation has moved, and from the next packet on destination_update drops what names it.
GLOBAL enum reason swap_repeat(struct connection *c, struct secret_work *w)
{
	if (!c || !w)
		return REASON_UNCOUNTED;

	enum reason reason = policy_refusal(c, w, match_secret(w));

	if (!reason)
		swap_enter(c, w, &w->match);
	return reason;
}
