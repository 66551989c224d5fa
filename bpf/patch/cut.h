// Bounding guesses at a value that is cut across records.
//
// A GCM or Poly1305 tag does not commit to one key, and the pod chooses the keys that the probes
// see. With a false key it can build a record that the server accepts only if a guess at the few
// patched bytes in it is right. A wrong guess makes the server end the connection, which is a
// strike against the binding. TLS 1.2 needs none of this: its one key is verified on Finished,
// which leaves nothing to choose.
#pragma once

#include "connection.h"

// Honest clients have many cuts in flight at once. This many guesses tell less than two characters.
#define CUTS_PENDING_MAX 1024

INLINE struct binding *binding_of(struct connection *c, u64 tag)
{
	return bpf_map_lookup_elem(&bindings, &(struct binding_key){c->key.pod, tag});
}

INLINE bool cuts_allowed(const struct connection *c, const struct binding *binding)
{
	return c->tls.version == TLS_1_2 ||
	       (binding->cut_strikes < CUT_STRIKES_MAX && binding->cuts_pending < CUTS_PENDING_MAX);
}

// cut_begin is called before the tag of a record that ends inside an edit may leave.
INLINE bool cut_begin(struct connection *c)
{
	if (c->tls.version == TLS_1_2)
		return true;
	c->cut.end = c->tls.record.end;
	if (c->cut.tag)
		return true;

	struct binding *binding = binding_of(c, c->edit.tag);

	if (!binding || !cuts_allowed(c, binding))
		return false;
	__sync_fetch_and_add(&binding->cuts_pending, 1);
	c->cut.tag = c->edit.tag;
	return true;
}

// cut_settle may be called without the connection's lock.
INLINE void cut_settle(struct connection *c, bool rejected)
{
	u64 tag = __sync_lock_test_and_set(&c->cut.tag, 0);
	struct binding *binding = tag ? binding_of(c, tag) : NULL;

	if (!binding)
		return;
	__sync_fetch_and_add(&binding->cuts_pending, -1);
	if (rejected && __sync_fetch_and_add(&binding->cut_strikes, 1) == CUT_STRIKES_MAX - 1)
		connection_report(c, REASON_CUT_SWAPS_OFF, binding->secret);
}
