// The fields of a server's block: RFC 7541. A value that is masked enters the client's table so.
#include "common/tables.h"
#include "private.h"

// Entries of the static table.
#define STATIC_FIRST_STATUS 8
#define STATIC_FIRST_ERROR 12
#define STATIC_LAST_STATUS 14
#define STATIC_CONTENT_ENCODING 26
#define STATIC_CONTENT_LENGTH 28
#define STATIC_CONTENT_TYPE 31

// field_at gives an entry's kind and traits. One that is too old to be
// known has neither, so a body is at worst searched as far as an error's.
INLINE struct hpack_entry field_at(const struct connection *c, u32 index)
{
	u32 age = index - HPACK_STATIC_ENTRIES - 1;

	if (age < min(c->http2.inserted, HPACK_ENTRIES))
		return c->http2.entries[hpack_slot(c, age)];
	if (index >= STATIC_FIRST_STATUS && index <= STATIC_LAST_STATUS)
		return (struct hpack_entry){RESPONSE_STATUS, .traits = index < STATIC_FIRST_ERROR
									   ? TRAIT_SUCCESS
									   : TRAIT_ERROR};
	return (struct hpack_entry){index == STATIC_CONTENT_ENCODING ? RESPONSE_ENCODING
				    : index == STATIC_CONTENT_LENGTH ? RESPONSE_LENGTH
				    : index == STATIC_CONTENT_TYPE   ? RESPONSE_TYPE
								     : RESPONSE_OTHER};
}

GLOBAL enum step field_start(struct reply *reply, struct response_work *w)
{
	if (!reply || !w)
		return STEP_FAIL;
	if (!ahead_left(&w->tls))
		return STEP_HOLD;

	struct connection *c = &reply->connection;

	gather(c, &w->framing, HPACK_INTEGER_ROOM);

	u8 first = w->field.bytes[0];
	bool is_indexed = first >> 7, is_indexing = first >> 6 == 1, is_size = first >> 5 == 1;
	u32 end = hpack_integer(&w->request, 0, is_indexed ? 7 : is_indexing ? 6 : is_size ? 5 : 4);
	enum step step = hpack_check(&w->request, end);

	if (step != STEP_ON)
		return step;

	struct hpack_entry entry = field_at(c, w->integer);

	if (is_indexed)
		reply->response.traits |= entry.traits;
	if (!is_indexed && !is_size) {
		c->http2.kind = entry.kind;
		c->http2.indexing = is_indexing;
		c->parser.state = w->integer ? PART_VALUE : PART_NAME;
	}
	return pass_over(c, end);
}

// huffman_bits gives the length of a text's code.
GLOBAL u32 huffman_bits(struct text *text, u32 from, u32 to)
{
	u32 bits = unknown_zero, i;

	if (text)
		for_range (i, from, to)
			bits += huffman_lengths[*text_at(text, i)];
	return bits;
}

// field_shorten cuts a mask in the plain buffer to the letters whose code fits into the spare bits,
// and gives its new end. A placeholder's code is longer than its value's, or the swap would not
// fit.
GLOBAL u32 field_shorten(struct response_work *w, u32 from, u32 to)
{
	u32 end = from, i;

	if (!w)
		return to;
	for_range (i, from, to) {
		u32 bits = huffman_lengths[*text_at(&w->plain, i)];

		if (bits > w->spare_bits)
			break;
		w->spare_bits -= bits;
		end = i + 1;
	}
	text_close_up(&w->plain, to, w->plain_length, to - end);
	w->plain_length -= to - end;
	return end;
}

// field_mask masks each pattern in the plain buffer, of which the first has been found.
INLINE void field_mask(struct reply *reply, struct response_work *w, u32 at)
{
	w->spare_bits =
	    8 * (w->value.end - w->value.start) - huffman_bits(&w->plain, 0, w->plain_length);
	repeat (TEXT_MAX) {
		u32 end = at + w->found.length;

		w->spare_bits += huffman_bits(&w->plain, at, end);
		mask_write(reply, w, &w->plain, at);
		if (w->value.huffman)
			end = field_shorten(w, at, end);
		at = mask_find(reply, w, &w->plain, end, w->plain_length);
		if (at >= w->plain_length)
			break;
	}
}

// field_end is called at the end of a value.
INLINE void field_end(struct reply *reply, u32 traits)
{
	struct connection *c = &reply->connection;

	reply->response.traits |= traits;
	c->parser.state = PART_START;
	if (!c->http2.indexing)
		return;
	c->http2.inserted++;
	c->http2.entries[hpack_slot(c, 0)] = (struct hpack_entry){c->http2.kind, .traits = traits};
}

// field_string reads a name or a value, which it needs whole.
GLOBAL enum step field_string(struct reply *reply, struct response_work *w)
{
	if (!reply || !w)
		return STEP_FAIL;
	if (!ahead_left(&w->tls))
		return STEP_HOLD;

	struct connection *c = &reply->connection;

	gather(c, &w->framing, HPACK_INTEGER_ROOM);

	enum step step = hpack_string(&w->request, 0);

	if (step == STEP_ON) {
		gather(c, &w->framing, min(w->string.end, TEXT_MAX));
		step = hpack_check(&w->request, w->string.end);
	}
	if (step != STEP_ON)
		return step == STEP_MORE ? STEP_HOLD : step;
	w->plain_length = hpack_decode(&w->request, &w->plain);
	if (w->plain_length > TEXT_MAX)
		return fail(w, REASON_FIELD_TOO_LONG);

	u32 found = mask_find(reply, w, &w->plain, 0, w->plain_length);
	bool is_masked = found < w->plain_length;

	if (is_masked && !swap_ready(c))
		return STEP_YIELD;
	// A name cannot have a placeholder's capitals.
	if (c->parser.state == PART_NAME) {
		c->http2.kind = field_of_name(&w->plain, 0, w->plain_length);
		c->parser.state = PART_VALUE;
		return is_masked ? fail(w, REASON_UNMASKABLE_ECHO) : pass_over(c, w->string.end);
	}
	field_end(reply, field_trait(c->http2.kind, &w->plain, 0, w->plain_length));
	if (!is_masked)
		return pass_over(c, w->string.end);
	w->value = w->string;
	w->span = w->string.end;
	field_mask(reply, w, found);
	return http2_recode(&w->request) ? mask_edit(reply, w, w->span)
					 : fail(w, REASON_UNMASKABLE_ECHO);
}
