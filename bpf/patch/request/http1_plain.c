// Passing over the lines of an HTTP/1.1 head that need no decision, which are nearly all.
//
// This is only a shortcut. It takes a whole line or none of it, and leaves to request/http1.c any
// line that it has the least doubt about.
#include "private.h"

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

			if (line[length] != ':' || header_may_be_special(line[0], length))
				return 0;
			return header_may_be_basic(line + length) ? 0 : length;
		}
	}
	return 0;
}

// may_hold_tag is for each word of a text in turn. A tag covers two of the places that it looks at,
// which are four apart.
INLINE bool may_hold_tag(const u8 *word, u32 *letter)
{
	u32 before = *letter;

	*letter = placeholder_letters[word[7]];
	return placeholder_letters[word[3]] & (before | *letter);
}

INLINE bool plain_pass_request_line(struct connection *c, struct request_work *w)
{
	struct ahead *a = &w->ahead;
	const u8 *line = ahead_here(&w->tls);
	u32 at = a->at + LENGTH("GET "), letter = unknown_zero;

	if (lines_are_wanted(c))
		return false;
	if (starts_with(line, "POST /"))
		at++;
	else if (!starts_with(line, "GET /") && !starts_with(line, "PUT /"))
		return false;
	repeat (TEXT_MAX) {
		const u8 *p = text_at(&a->text, at);
		u64 below = bytes_below(load64(p), ' ' + 1);

		if (at >= a->have || may_hold_tag(p, &letter))
			return false;
		at += below ? first_marked(below) : 8;
		if (below)
			break;
	}
	if (at + LENGTH(" HTTP/1.1\r\n") > a->have ||
	    !starts_with(text_at(&a->text, at), " HTTP/1.1\r\n"))
		return false;
	http1_begin_request(c, w, HOST_UNSEEN);
	first_line_begin(c, w, line[3] == ' ' ? 3 : 4, at + 1 - a->at);
	sent_request(c, false);
	take(c, &w->framing, at + LENGTH(" HTTP/1.1\r\n") - a->at);
	http1_enter(c, HTTP1_NAME);
	return true;
}

// http1_pass_plain is called at the start of a line.
GLOBAL int http1_pass_plain(struct connection *c, struct request_work *w)
{
	if (!c || !w || (c->parser.state == HTTP1_METHOD && !plain_pass_request_line(c, w)))
		return 0;

	struct ahead *a = &w->ahead;
	u32 at = a->at, letter = unknown_zero;

	repeat (TEXT_MAX) {
		if (at == a->at) {
			u32 length = plain_name_length(text_at(&a->text, at));

			if (!length && !http1_recall_host(c, w))
				break;
			at = a->at + length;
			if (!length)
				continue;
		}

		const u8 *p = text_at(&a->text, at);
		u64 below = bytes_below(load64(p), ' ');

		if (at >= a->have || may_hold_tag(p, &letter))
			break;
		if (!below) {
			at += 8;
			continue;
		}
		at += first_marked(below) + LENGTH("\r\n");
		if (at > a->have || !starts_with(text_at(&a->text, at - LENGTH("\r\n")), "\r\n"))
			break;
		take(c, &w->framing, at - a->at);
	}
	return 0;
}
