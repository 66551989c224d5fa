// What the fields of a response's head say of its body.
#include "private.h"

#define WORD_JSON 0x6e6f736a

GLOBAL enum response_field field_of_name(struct text *text, u32 from, u32 to)
{
	if (!text)
		return RESPONSE_OTHER;

	const u8 *name = text_at(text, from);

#define is(literal) (to - from == LENGTH(literal) && starts_with_any_case(name, literal))
	return is(":status")		 ? RESPONSE_STATUS
	       : is("content-length")	 ? RESPONSE_LENGTH
	       : is("content-type")	 ? RESPONSE_TYPE
	       : is("content-encoding")	 ? RESPONSE_ENCODING
	       : is("transfer-encoding") ? RESPONSE_TRANSFER
					 : RESPONSE_OTHER;
#undef is
}

GLOBAL bool text_has_word(struct text *text, u32 from, u32 to, u64 word)
{
	u32 length = first_marked(bytes_below(word, 1)), i;

	if (text)
		for_range (i, from + length, to + 1)
			if (!((bytes_to_lower(load64(text_at(text, i - length))) ^ word) &
			      first_bytes(length)))
				return true;
	return false;
}

GLOBAL enum trait field_trait(enum response_field field, struct text *text, u32 from, u32 to)
{
	if (!text || from >= to)
		return 0;

	const u8 *value = text_at(text, from);

	switch (field) {
	case RESPONSE_STATUS:
		return value[0] < '4' ? TRAIT_SUCCESS : TRAIT_ERROR;
	case RESPONSE_LENGTH:
		return TRAIT_LENGTH;
	case RESPONSE_TYPE:
		return text_has_word(text, from, to, WORD_JSON) ? TRAIT_JSON : 0;
	case RESPONSE_ENCODING:
		// Some servers name a character set here.
		return starts_with_any_case(value, "identity") ||
			       starts_with_any_case(value, "none") ||
			       starts_with_any_case(value, "utf")
			   ? 0
			   : TRAIT_ENCODED;
	default:
		return 0;
	}
}
