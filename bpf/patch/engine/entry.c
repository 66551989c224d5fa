// Deleting a connection's entry, with all that is charged to it.
#include "private.h"

#define CONNECTION_WIPED (sizeof(struct connection) - offsetof(struct connection, stage))

GLOBAL bool connection_delete(struct connection_key *key)
{
	struct connection *c = key ? bpf_map_lookup_elem(&connections, key) : NULL;

	if (!c || !connection_lock(c, key))
		return false;
	if (!c->closing) {
		connection_unlock(c);
		return false;
	}
	if (c->stream.patched || c->stage == STAGE_RESET)
		closed_add(key);
	hairpin_forget(c);
	edit_end(c);
	resend_free_all(c);
	hpack_forget(c);
	lines_forget(c);
	if (copies_exist(c))
		copies_free(c);
	key_wait_end(c);
	tunnel_forget(c);
	reply_close(c);
	connection_listen(c, true);
	// It stays locked, for whoever has already looked it up.
	wipe(&c->stage, CONNECTION_WIPED, CONNECTION_WIPED);

	struct pod_state *state = bpf_map_lookup_elem(&pod_states, &key->pod);

	if (bpf_map_delete_elem(&connections, key))
		return true;
	ports_count(key, -(ONE_CONNECTION + ONE_LISTENER));
	if (state)
		__sync_fetch_and_add(&state->connections, -1);
	return true;
}
