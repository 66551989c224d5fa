// Bounding guesses at a value that is cut across TLS 1.3 records.
//
// A GCM or Poly1305 tag does not commit to one key, and the pod chooses the keys that the probes
// see. With a false key it can build a record that the server accepts only if a guess at the
// patched bytes in it is right. A wrong guess ends the connection. So if records could end anywhere
// in a value, the pod could learn it a byte at a time. TLS 1.2 is safe: its one key is verified on
// Finished, which leaves nothing to choose.
//
// Such a walk must cross both edges of the value, and nobody guesses an edge in one step. A record
// that would end in an edge is therefore lengthened; see reframe.h. Where it cannot be, the pod
// spends one of a few blind cuts, which it never gets back: nothing that a server sends proves
// that it has accepted a record.
//
// A record that is crowded with copies of a value costs a blind cut too. GHASH is linear, so with
// enough copies the pod can place them to cancel each other in all but a few bytes.
//
// Between the edges of a long value, cuts are limited only by the rejections that are noticed.
#pragma once

#include "connection.h"

#define EDGE_SIZE 32

// To cancel, copies must solve 256 equations, or 128 if the value is short. That takes over 40 of
// them, or over 15, unless the pod can do some 2^50 operations while one connection waits.
#define CROWD_MAX 32
#define CROWD_OF_SHORT_VALUE 3

// Honest clients have many cuts in flight at once.
#define CUTS_PENDING_MAX 1024

INLINE u64 *cut_proof(struct connection *c, u64 secret)
{
	return &c->tls.proven[masked(secret, COUNT_OF(c->tls.proven) - 1)];
}

// cut_is_harmless is true once all of a value has gone out under this key. Under a false one the
// server would not have read on.
INLINE bool cut_is_harmless(struct connection *c, u64 secret)
{
	return c->tls.version == TLS_1_2 || (secret && *cut_proof(c, secret) == secret);
}

INLINE void cut_end_edit(struct connection *c)
{
	if (c->edit.secret && !cut_is_harmless(c, c->edit.secret))
		c->tls.proving = c->edit.secret;
}

INLINE void cut_end_record(struct connection *c)
{
	if (c->tls.proving)
		*cut_proof(c, c->tls.proving) = c->tls.proving;
	c->tls.proving = c->tls.crowd = 0;
}

// cut_mark_edges is for an edit whose value is over after `end` bytes of content. Up to `slack` of
// those, on either side, are not the value's.
INLINE void cut_mark_edges(struct edit *edit, u32 end, u32 slack, u32 framing)
{
	edit->middle = edit->whole = end + framing;
	if (edit->secret && end > 2 * (EDGE_SIZE + slack) + framing) {
		edit->middle = EDGE_SIZE + slack + framing;
		edit->middle_end = end - EDGE_SIZE - slack;
	}
}

// cut_shortfall gives how many more bytes a record needs, if it ends that far into the edit.
INLINE u32 cut_shortfall(struct connection *c, const struct edit *edit, u32 at)
{
	if (!at || at >= edit->whole || c->tls.blind || cut_is_harmless(c, edit->secret))
		return 0;
	return at < edit->middle ? edit->middle - at : at > edit->middle_end ? edit->whole - at : 0;
}

INLINE u64 blind_cuts(struct connection *c)
{
	struct pod_state *state = bpf_map_lookup_elem(&pod_states, &c->key.pod);

	return state ? state->blind_cuts : BLIND_CUTS_MAX;
}

// cut_blindly pays once for a connection, since only one guess on it can be wrong.
INLINE bool cut_blindly(struct connection *c)
{
	struct pod_state *state = bpf_map_lookup_elem(&pod_states, &c->key.pod);

	if (!c->tls.blind && state && ONCE(state->blind_cuts) < BLIND_CUTS_MAX)
		c->tls.blind = __sync_fetch_and_add(&state->blind_cuts, 1) < BLIND_CUTS_MAX;
	return c->tls.blind;
}

INLINE bool cuts_allowed(const struct binding *binding)
{
	return binding->cut_strikes < CUT_STRIKES_MAX && binding->cuts_pending < CUTS_PENDING_MAX;
}

// cut_begin is called before the tag of a record that ends inside an edit may leave.
GLOBAL bool cut_begin(struct connection *c)
{
	if (!c)
		return false;
	if (cut_is_harmless(c, c->edit.secret))
		return true;
	if (cut_shortfall(c, &c->edit, c->edit.done) && !cut_blindly(c))
		return false;
	c->cut.end = c->tls.record.end;
	if (c->cut.tag)
		return true;

	struct binding *binding = binding_of(c, c->edit.tag);

	if (!binding || !cuts_allowed(binding))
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
