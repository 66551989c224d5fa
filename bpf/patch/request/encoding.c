// Keeping requests from asking for compression, since a compressed response cannot be searched for
// values. Accept-Encoding becomes "identity", or where that does not fit, empty, which means the
// same: RFC 9110, section 12.5.3. In HTTP/1.1 another offer becomes a row of x, which is a name
// that no server knows, wherever it is cut. Some refuse an empty list of WebSocket extensions.
#include "private.h"

#define IDENTITY "identity"
#define IDENTITY_WORD 0x797469746e656469

// encoding_write has the field buffer written over so much content. It says whether it could.
INLINE bool encoding_write(struct connection *c, struct request_work *w, u32 length)
{
	w->swap_count = 0;
	return !swap_begin(c, &w->secret, length, false);
}

// http1_encoding overwrites as much of the value as has come, so nothing is held back for it.
GLOBAL enum step http1_encoding(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct ahead *a = &w->ahead;
	u32 end = text_find_below(&a->text, a->at, a->have, ' '), length = end - a->at;
	const u8 *value = ahead_here(&w->tls);

	if (value[0] == '\t')
		return pass_over(c, 1);
	if (!length ||
	    (length > LENGTH(IDENTITY) && end < a->have && starts_with(value, " " IDENTITY "\r")))
		return http1_enter(c, HTTP1_VALUE);
	if (a->at < a->released)
		return pass_over(c, min(length, a->released - a->at));
	if (!swap_ready(c))
		return STEP_YIELD;
	text_fill(&w->field, 0, length, c->parser.state == HTTP1_OFFER ? 'x' : ' ');
	// Only a value's first piece can say it, and that follows the name at once.
	if (length > LENGTH(IDENTITY) &&
	    c->plaintext.position + a->at == c->parser.line + LENGTH("accept-encoding:"))
		store64(&w->field.bytes[1], IDENTITY_WORD);
	encoding_write(c, w, length);
	take(c, &w->framing, length);
	// The credential's line is then read with no edit in the way, and can be recalled.
	return STEP_YIELD;
}

// http2_encoding is for the literal in the work area's string. The server's entry for it is never
// larger than the client's, so the server has each entry that the client can name.
GLOBAL enum step http2_encoding(struct connection *c, struct request_work *w,
				struct hpack_entry *entry)
{
	if (!c || !w || !entry)
		return STEP_FAIL;

	u32 end = w->string.end;

	if (end > HEADER_LENGTH_MAX)
		return STEP_ON;
	if (gather(c, &w->framing, end) < end)
		return w->gather.closed || ahead_is_final(&w->tls) ? STEP_ON : STEP_HOLD;

	u32 length = hpack_decode(w, &w->temporary);

	entry->is_identity =
	    !length || (length == LENGTH(IDENTITY) && starts_with(w->temporary.bytes, IDENTITY));
	// The server refuses a string that ends badly, and writing another would mend it.
	if (entry->is_identity || w->string.unfinished)
		return STEP_ON;
	if (!swap_ready(c))
		return STEP_YIELD;
	length = length >= LENGTH(IDENTITY) && end > LENGTH(IDENTITY) ? LENGTH(IDENTITY) : 0;
	w->field.bytes[0] = length;
	store64(&w->field.bytes[1], IDENTITY_WORD);
	hpack_put_filler(w, 1 + length, end);
	entry->is_identity = encoding_write(c, w, end);
	return STEP_ON;
}

// http2_indexed_encoding puts a filler in the place of the indexed field in the work area's head.
GLOBAL enum step http2_indexed_encoding(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;
	if (!swap_ready(c))
		return STEP_YIELD;
	hpack_put_filler(w, 0, w->head.end);
	encoding_write(c, w, w->head.end);
	return STEP_ON;
}
