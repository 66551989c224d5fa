// Giving up on a connection.
#include "private.h"

// give_up ends a connection's swaps, or the connection itself if it cannot go on without them.
GLOBAL enum outcome give_up(struct connection *c, enum reason reason, bool can_go_on)
{
	if (!c)
		return OUTCOME_DROP;
	if (reason != REASON_UNCOUNTED) {
		c->reason = reason;
		connection_report(c, reason, 0);
	}
	c->stage = can_go_on && records_can_stop(c) ? STAGE_PASSING : STAGE_RESET;
	c->stream.held_since = 0;
	hairpin_forget(c);
	edit_end(c);
	key_wait_end(c);
	connection_forget_values(c);
	wipe(&c->tls.cipher, sizeof(c->tls.cipher), sizeof(c->tls.cipher));
	if (c->stage == STAGE_RESET || !c->stream.patched)
		resend_free_all(c);
	if (c->stage == STAGE_PASSING)
		return OUTCOME_PASS;
	pod_count(c->key.pod, REASON_CONNECTION_RESET);
	return OUTCOME_RESET;
}
