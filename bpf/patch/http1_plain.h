// Passing over the header lines of HTTP/1.1 that need no decision, which are nearly all.
//
// This is only a shortcut. It takes a whole line or none of it, and leaves to http1_name any line
// that it has the least doubt about.
#pragma once

#include "header.h"
#include "ahead.h"

#define PLAIN_NAME_WORDS 4

// bytes_not_plain marks those that are not a letter, a digit or a hyphen.
INLINE u64 bytes_not_plain(u64 word)
{
	u64 low = word & EACH_BYTE(0x7f);
	u64 plain = bytes_between(low | EACH_BYTE(0x20), 'a', 'z') | bytes_between(low, '0', '9') |
		    bytes_between(low, '-', '-');

	return (~plain | word) & EACH_BYTE(0x80);
}

// plain_name_length gives 0 unless the line starts with a plain name and a colon.
INLINE u32 plain_name_length(const u8 *line)
{
	NO_UNROLL
	for (u32 at = 0; at < 8 * PLAIN_NAME_WORDS; at += 8) {
		u64 marks = bytes_not_plain(load64(line + at));

		if (marks) {
			u32 length = at + masked(first_marked(marks), 7);

			return line[length] == ':' && !header_may_be_special(line[0], length)
				   ? length
				   : 0;
		}
	}
	return 0;
}

// http1_pass_plain is called at the start of a line.
GLOBAL int http1_pass_plain(struct connection *c, struct work *w)
{
	if (!c || !w)
		return 0;

	struct ahead *a = &w->ahead;
	u32 at = a->at, letter = unknown_zero;

	repeat (TEXT_MAX) {
		if (at == a->at) {
			u32 length = plain_name_length(text_at(&a->text, at));

			if (!length)
				break;
			at += length;
		}

		const u8 *p = text_at(&a->text, at);
		u64 below = bytes_below(load64(p), ' ');
		u32 last = placeholder_letters[p[7]];

		// A tag covers two of these places that are four apart.
		if (at >= a->have || placeholder_letters[p[3]] & (letter | last))
			break;
		letter = last;
		if (!below) {
			at += 8;
			continue;
		}
		at += first_marked(below) + LENGTH("\r\n");
		if (at > a->have || !starts_with(text_at(&a->text, at - LENGTH("\r\n")), "\r\n"))
			break;
		take(c, w, at - a->at);
	}
	return 0;
}
