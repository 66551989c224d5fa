// Basic credentials, in which a placeholder is Base64-coded: RFC 7617.
#include "private.h"

#define NOT_A_DIGIT 0xff

// at_least is all ones if a >= b, and has no branch. Both are below 2^31.
INLINE u32 at_least(u32 a, u32 b)
{
	u32 difference = b - 1 - a;

	asm volatile("" : "+r"(difference));
	return (s32)difference >> 31;
}

// base64_digit uses no table, since it codes values.
INLINE u8 base64_digit(u32 bits)
{
	return 'A' + bits + (at_least(bits, 26) & ('a' - 26 - 'A')) +
	       (at_least(bits, 52) & ('0' - 52 - ('a' - 26))) +
	       (at_least(bits, 62) & ('+' - 62 - ('0' - 52))) +
	       (at_least(bits, 63) & ('/' - 63 - ('+' - 62)));
}

// basic_shrink fits the plain buffer to credentials that have shrunk from so many digits to
// `length` bytes, and gives their new number of digits.
GLOBAL u32 basic_shrink(struct request_work *w, u32 start, u32 digits, u32 length)
{
	if (!w)
		return 0;

	u32 end = start + digits, padded_end = start + (digits + 3) / 4 * 4;
	u32 fewer = (length * 4 + 2) / 3, new_end = start + fewer;

	// Credentials that came with no padding get none.
	if (padded_end <= w->plain_length &&
	    (end == padded_end || *text_at(&w->plain, padded_end - 1) == '=')) {
		end = padded_end;
		new_end = start + (fewer + 3) / 4 * 4;
	}
	text_fill(&w->plain, start + fewer, new_end, '=');
	text_close_up(&w->plain, end, w->plain_length, end - new_end);
	w->plain_length -= end - new_end;
	return fewer;
}

GLOBAL u32 base64_decode(struct text *to, struct text *from, u32 start, u32 end)
{
	u32 digits = unknown_zero, bits = unknown_zero, i;

	if (!to || !from)
		return 0;
	for_range (i, 0, end - start) {
		u8 digit = base64_digits[*text_at(from, start + i)];

		if (digit == NOT_A_DIGIT)
			break;
		digits = i + 1;
		bits = bits << 6 | digit;
		// Each digit but the first of four completes a byte.
		if (i % 4)
			*text_at(to, i / 4 * 3 + i % 4 - 1) = bits >> (6 - i % 4 * 2);
	}
	return digits;
}

GLOBAL int base64_encode(struct text *to, u32 start, u32 digits, struct text *from)
{
	u32 i;

	if (!to || !from)
		return 0;
	*text_at(from, digits * 3 / 4) = 0;
	for_range (i, 0, digits)
		*text_at(to, start + i) =
		    base64_digit(load_be16(text_at(from, i * 6 / 8)) >> (10 - i * 6 % 8) & 63);
	return 0;
}

// swap_basic swaps inside the Base64 digits that start at an offset in the plain buffer.
GLOBAL enum step swap_basic(struct connection *c, struct request_work *w, u32 start)
{
	if (!c || !w)
		return STEP_FAIL;

	u32 digits = base64_decode(&w->temporary, &w->plain, start, w->plain_length);
	u32 length = digits * 3 / 4, listed = w->swap_count;
	enum step step = swap_all(c, &w->secret, &w->temporary, length);

	if (step != STEP_ON || w->swap_count == listed)
		return step;
	soil(&w->tls, w->plain_length);
	length -= w->shrunk;
	if (w->shrunk)
		digits = basic_shrink(w, start, digits, length);
	base64_encode(&w->plain, start, digits, &w->temporary);
	sent_basic(c, &w->secret, start, digits);
	return STEP_ON;
}
