// Retiring an HTTP/2 connection whose server has a rotated or revoked value in its table, or an
// entry that would keep a value from requests that may have it.
//
// A request names that value with one byte, which leaves no room for another. So the next request
// is given the stream 0, at which a server must stop reading (RFC 9113, section 6.2). Its GOAWAY
// tells the client that this request and all later ones were not processed, and can be sent again
// on a new connection. The stream first pauses, so that earlier requests get their answers.
#include "private.h"

#define FRAME_STREAM_OFFSET 5

// http2_retire is called at the header of a HEADERS frame. If part of that has left, the connection
// goes on until it uses the value, and is then reset.
GLOBAL enum step http2_retire(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	const u32 at = w->ahead.at + FRAME_STREAM_OFFSET;

	if (c->http2.is_retired || at < w->ahead.released)
		return STEP_ON;
	if (c->edit.length)
		return STEP_YIELD;
	*(u32 *)w->edit.bytes = 0;
	edit_begin(c, at, sizeof(u32));
	c->http2.is_retired = true;
	stream_pause(c);
	if (c->http2.held_stale & STALE_VALUE)
		connection_report(c, REASON_SECRET_CHANGED, 0);
	return STEP_ON;
}
