// Reading HPACK's representations out of the field buffer: RFC 7541, sections 5 and 6.
//
// Of the server's dynamic table only the order of entries is followed, not their sizes: an index
// counts from the newest, and the server refuses one that it has evicted.
#include "huffman.h"
#include "private.h"

#define HPACK_INTEGER_MAX 5 // bytes
#define HPACK_HUFFMAN 0x80

// hpack_integer reads an integer with a prefix of that many bits into the work area's integer.
// It gives the offset after it, which is past the gathered bytes if they end too soon, or 0 if
// the integer is too long.
INLINE u32 hpack_integer(struct request_work *w, u32 at, u32 prefix)
{

	const u8 *bytes = text_at(&w->field, at);
	u32 full = (1 << prefix) - 1;

	w->integer = bytes[0] & full;
	if (w->integer < full)
		return at + 1;
	UNROLL
	for (u32 i = 1; i < HPACK_INTEGER_MAX; i++) {
		w->integer += (u64)(bytes[i] & 0x7f) << 7 * (i - 1);
		if (!(bytes[i] & 0x80) || at + i >= w->gather.count)
			return at + i + 1;
	}
	return 0;
}

INLINE enum step hpack_check(struct request_work *w, u32 end)
{
	if (!end || (end > w->gather.count && w->gather.closed))
		return fail(w, REASON_HTTP_MALFORMED);
	return end > w->gather.count ? STEP_MORE : STEP_ON;
}

// hpack_string reads the length of a string, whose bytes may not have been gathered.
INLINE enum step hpack_string(struct request_work *w, u32 at)
{
	u32 start = hpack_integer(w, at, 7);

	w->string = (struct hpack_string){start, start + w->integer,
					  *text_at(&w->field, at) & HPACK_HUFFMAN, false};
	return hpack_check(w, start);
}

// hpack_decode decodes what has been gathered of the string.
INLINE u32 hpack_decode(struct request_work *w, struct text *to)
{
	u32 start = w->string.start, end = min(w->string.end, w->gather.count);

	if (w->string.huffman) {
		u64 decoded = huffman_decode(to, &w->field, start, end);

		w->string.unfinished = decoded & HUFFMAN_UNFINISHED;
		return decoded;
	}
	text_copy(to, 0, &w->field, start, end - start);
	return end - start;
}

// An entry in the table may outlive the policy, which may name its header later.
INLINE bool hpack_wants_id(const struct connection *c, const struct request_work *w)
{
	return w->head.indexing || c->destination.places & PLACE_NAMED_HEADER;
}

// hpack_name classifies the name in the temporary buffer.
GLOBAL int hpack_name(struct request_work *w, u32 length, bool wants_id)
{
	if (!w)
		return 0;

	bool is_pseudo = length && w->temporary.bytes[0] == ':';
	bool is_token = header_read(w, &w->temporary, is_pseudo, length) == length;
	u8 *kind = &w->head.entry.kind;

	w->name_id = 0;
	if (is_pseudo)
		*kind = !is_token		  ? FIELD_PSEUDO
			: name_is(w, "authority") ? FIELD_AUTHORITY
			: name_is(w, "method")	  ? FIELD_METHOD
			: name_is(w, "path")	  ? FIELD_PATH
						  : FIELD_PSEUDO;
	else
		*kind = is_token ? header_kind(w, wants_id) : FIELD_OTHER;
	w->head.name_id = w->name_id;
	return 0;
}

INLINE u64 hpack_slot(const struct connection *c, u32 age)
{
	return masked(c->http2.inserted - 1 - age, HPACK_ENTRIES - 1);
}

// hpack_lookup finds a table entry. `unseen` entries, all pseudo-headers, have been added to the
// server's table but not yet to the connection's.
INLINE enum step hpack_lookup(struct connection *c, struct request_work *w, u32 index, u32 unseen)
{
	u32 age = index - HPACK_STATIC_ENTRIES - 1 - unseen;

	if (index <= HPACK_STATIC_ENTRIES) {
		UNROLL
		for (u32 at = 0; at < sizeof(hpack_static_names[0]); at += sizeof(u64))
			store64(&w->temporary.bytes[at],
				load64(&hpack_static_names[masked(index, 63)][at]));
		hpack_name(w, text_find_below(&w->temporary, 0, sizeof(hpack_static_names[0]), 1),
			   hpack_wants_id(c, w));
	} else if (index <= HPACK_STATIC_ENTRIES + unseen) {
		w->head.entry.kind = FIELD_PSEUDO;
	} else if (age < min(c->http2.inserted, HPACK_ENTRIES)) {
		u64 slot = hpack_slot(c, age);

		w->head.entry = c->http2.entries[slot];
		w->head.name_id = c->http2.name_ids[slot];
	} else if (age >= c->http2.inserted ||
		   !hpack_unarchive(c, w, c->http2.inserted - 1 - age)) {
		return fail(w, REASON_HTTP_AMBIGUOUS);
	}
	return STEP_ON;
}

// hpack_head reads a representation up to its value, into the work area's head. An update of the
// table's size comes out as an indexed field of no interest.
GLOBAL enum step hpack_head(struct connection *c, struct request_work *w, u32 at, u32 unseen)
{
	if (!c || !w)
		return STEP_FAIL;

	struct hpack_head *head = &w->head;
	u8 first = *text_at(&w->field, at);
	bool is_size_update = first >> 5 == 1;

	*head = (struct hpack_head){.indexed = first >> 7 || is_size_update,
				    .indexing = first >> 6 == 1};
	head->end = hpack_integer(w, at,
				  first >> 7	   ? 7
				  : head->indexing ? 6
				  : is_size_update ? 5
						   : 4);

	enum step step = hpack_check(w, head->end);

	if (step == STEP_ON && is_size_update && w->integer > HPACK_USUAL_SIZE)
		c->http2.has_large_table = true;
	if (step != STEP_ON || is_size_update)
		return step;
	if (w->integer) {
		head->index = w->integer;
		step = hpack_lookup(c, w, w->integer, unseen);
		if (head->indexed)
			return step;
		head->entry = (struct hpack_entry){.kind = head->entry.kind};
		// A note is of the entry's value.
		if (head->entry.kind >= FIELD_PSEUDO)
			head->name_id = 0;
		return step;
	}
	if (head->indexed)
		return fail(w, REASON_HTTP_MALFORMED);

	step = hpack_string(w, head->end);
	if (step == STEP_ON && w->integer > HEADER_LENGTH_MAX / 2)
		return fail(w, REASON_FIELD_TOO_LONG);
	step = step ?: hpack_check(w, w->string.end);
	if (step != STEP_ON)
		return step;
	head->end = w->string.end;
	hpack_name(w, hpack_decode(w, &w->temporary), hpack_wants_id(c, w));
	return STEP_ON;
}

// hpack_put_length writes the length of the work area's value at the start of the field buffer,
// and gives the offset after it.
INLINE u32 hpack_put_length(struct request_work *w, u32 length)
{
	u8 *bytes = w->field.bytes;
	u32 size = 1;

	bytes[0] = (w->value.huffman ? HPACK_HUFFMAN : 0) | min(length, 127);
	if (length < 127)
		return size;
	length -= 127;
	UNROLL
	for (; size < 3 && length > 0x7f; length >>= 7)
		bytes[size++] = 0x80 | length;
	bytes[size] = length;
	return size + 1;
}

// A value, or its code, is shorter than its placeholder's. The bytes that this frees are filled
// with a header that means nothing in a request, and that never enters the table.
#define FILLER_INDEX 18 // accept-ranges, whose static entry has an empty value
#define FILLER_SHORT_MIN 3
#define FILLER_LONG_MIN (5 + 127)

GLOBAL int hpack_put_filler(struct request_work *w, u32 at, u32 end)
{
	u32 size = end - at, i;

	if (!w)
		return 0;

	// Sizes that no literal has are made up with indexed fields of one byte.
	u32 literal = size < FILLER_SHORT_MIN  ? 0
		      : size < FILLER_LONG_MIN ? min(size, FILLER_SHORT_MIN + 126)
					       : size;
	u8 *bytes = text_at(&w->field, at);

	for_range (i, 0, size)
		*text_at(&w->field, at + i) = i < literal ? 'x' : 0x80 | FILLER_INDEX;
	if (!literal)
		return 0;
	bytes[0] = 15;
	bytes[1] = FILLER_INDEX - 15;
	bytes[2] = literal < FILLER_LONG_MIN ? literal - FILLER_SHORT_MIN : 127;
	if (literal < FILLER_LONG_MIN)
		return 0;

	// What its length has above 127 takes two more bytes, or three.
	bool takes_three = literal - FILLER_LONG_MIN >= 1 << 14;
	u32 rest = literal - FILLER_LONG_MIN - takes_three;

	bytes[3] = 0x80 | rest;
	bytes[4] = takes_three << 7 | rest >> 7;
	if (takes_three)
		bytes[5] = rest >> 14;
	return 0;
}
