// Noting the start of each HTTP/1.1 request, for the reports on it.
#include "private.h"

// first_line_extend takes in what has come since, unless bytes between were passed over unseen.
GLOBAL int first_line_extend(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return 0;

	struct first_line *line = first_line_of(c);
	u32 seen = line->request + line->length - ((u32)c->plaintext.position + w->ahead.at);

	if (line->length >= FIRST_LINE_SIZE || seen >= ahead_left(&w->tls))
		return 0;

	u32 more = min(ahead_left(&w->tls) - seen, FIRST_LINE_SIZE - line->length);

	copy(&line->text[at_most(line->length, FIRST_LINE_SIZE)],
	     text_at(&w->ahead.text, w->ahead.at + seen), more, FIRST_LINE_SIZE);
	line->length += more;
	return 0;
}

// first_line_begin is called at the start of a request, whose line has at most `known` bytes.
GLOBAL int first_line_begin(struct connection *c, struct request_work *w, u32 method_length,
			    u32 known)
{
	if (!c || !w)
		return 0;

	struct first_line *line = first_line_of(c);

	line->request = c->parser.request.start;
	line->method_length = method_length;
	line->length = min(known, FIRST_LINE_SIZE);
	copy_short(line->text, ahead_here(&w->tls), line->length, FIRST_LINE_SIZE);
	return 0;
}
