// Request targets that servers could read in two ways. A server, or a proxy before it, may decode a
// path once more than another, resolve its dot segments, merge its slashes or cut its parameters.
#include "private.h"

#define ESCAPE_SIZE 3

// "method", as its bytes are shifted into a word.
#define METHOD_WORD 0x6d6574686f64
#define METHOD_WORD_MASK 0xffffffffffff

INLINE u32 hex_value(u8 digit)
{
	u8 letter = (digit | 0x20) - 'a';

	return is_digit(digit) ? digit - '0' : letter < 6 ? letter + 10 : 0x100;
}

// unescape reads what follows a percent sign. It gives more than a byte if that is no escape.
GLOBAL u32 unescape(struct text *text, u32 at, u32 to)
{
	if (!text || at + 2 > to)
		return 0x100;
	return hex_value(*text_at(text, at)) << 4 | hex_value(*text_at(text, at + 1));
}

GLOBAL u32 path_end(struct text *text, u32 from, u32 to)
{
	u32 i;

	if (text)
		for_range (i, from, to)
			if (*text_at(text, i) == '?' || *text_at(text, i) == '#')
				return i;
	return to;
}

// escape_is_ambiguous is true of what would change the path's shape once it is decoded. 0xc0 and
// 0xc1 start the overlong forms of those in UTF-8.
INLINE bool escape_is_ambiguous(u32 byte)
{
	return byte < ' ' || byte == 0x7f || byte > 0xff || byte == '/' || byte == '\\' ||
	       byte == ';' || byte == '%' || byte == '?' || byte == '#' || (byte | 1) == 0xc1;
}

// path_is_ambiguous takes a segment of dots and spaces for a dot segment, as Windows does.
GLOBAL bool path_is_ambiguous(struct text *text, u32 from, u32 to)
{
	u32 at = from + 1, has_name = unknown_zero;

	if (!text || from >= to || *text_at(text, from) != '/')
		return true;
	repeat (TEXT_MAX) {
		if (at >= to)
			return !has_name && *text_at(text, to - 1) != '/';

		u32 byte = *text_at(text, at++);

		if (byte == '/') {
			if (!has_name)
				break;
			has_name = unknown_zero;
			continue;
		}
		if (byte <= ' ' || byte > '~' || byte == '\\' || byte == ';')
			break;
		if (byte == '%') {
			byte = unescape(text, at, to);
			at += ESCAPE_SIZE - 1;
			if (escape_is_ambiguous(byte))
				break;
		}
		if (byte != '.' && byte != ' ')
			has_name = unknown_zero + 1;
	}
	return true;
}

// name_byte decodes one in lower case, and moves on. A stray percent sign stands for itself.
INLINE u8 name_byte(struct text *text, u32 *at, u32 to)
{
	u32 byte = *text_at(text, (*at)++), decoded = byte == '%' ? unescape(text, *at, to) : 0x100;

	if (decoded > 0xff)
		return to_lower(byte);
	*at += ESCAPE_SIZE - 1;
	return to_lower(decoded);
}

// name_is_of_method is for a parameter's name. One stands in for the method if it starts with a
// sign and ends in "method", as _method and $httpMethod do.
GLOBAL bool name_is_of_method(struct text *text, u32 at, u32 to)
{
	u64 last = unknown_zero;

	if (!text)
		return true;

	u32 second = at;
	u8 first = name_byte(text, &second, to);

	if (is_digit(first) || (u8)(first - 'a') < 26)
		return false;
	repeat (TEXT_MAX) {
		u8 byte = *text_at(text, at);

		if (at >= to || byte == '=' || byte == '&' || byte == ';')
			break;
		last = last << 8 | name_byte(text, &at, to);
	}
	return (last & METHOD_WORD_MASK) == METHOD_WORD;
}

// query_is_ambiguous is for all that follows the path.
GLOBAL bool query_is_ambiguous(struct text *text, u32 from, u32 to)
{
	u32 i;

	if (!text)
		return true;
	for_range (i, from, to) {
		u8 byte = *text_at(text, i);

		if (byte <= ' ' || byte == '#')
			return true;
		if ((i == from || byte == '&' || byte == ';') && name_is_of_method(text, i + 1, to))
			return true;
	}
	return false;
}

GLOBAL bool method_is_ambiguous(struct text *text, u32 from, u32 to)
{
	u32 i;

	if (!text || to - from - 1 >= METHOD_SIZE)
		return true;
	for_range (i, from, to)
		if (!token_lower[*text_at(text, i)])
			return true;
	return false;
}
