// A connection's holds on the candidates that its next key may be among; see common/key_store.h.
#include "common/key_store.h"
#include "private.h"

enum key_wait {
	WAIT_COUNTED = 1 << 0, // among the pod's `awaited`
	WAIT_ONWARD = 1 << 1,  // it holds the groups from that of its first key on
};

INLINE u64 keys_added(struct connection *c)
{
	struct pod_state *state = bpf_map_lookup_elem(&pod_states, &c->key.pod);

	return state ? state->keys_added : 0;
}

// group_near gives the first of the two groups that have a key in their middle half.
INLINE u64 group_near(u64 number)
{
	return (number - min(number, KEYS_PER_GROUP / 2)) / KEYS_PER_GROUP;
}

GLOBAL bool group_hold(u64 pod, u64 group, s64 hold)
{
	struct key_upkeep *upkeep = key_upkeep_of(pod);
	s64 *holds = key_holds_of(pod, group);

	if (!upkeep)
		return false;
	if (!holds && upkeep->groups_held < POD_KEY_GROUPS_HELD_MAX) {
		if (update(&key_holds, &(struct key_group_key){pod, group}, &(s64){}, BPF_NOEXIST))
			__sync_fetch_and_add(&upkeep->groups_held, 1);
		holds = key_holds_of(pod, group);
	}
	if (!holds) {
		pod_count(pod, REASON_KEYS_FULL);
		return false;
	}
	__sync_fetch_and_add(holds, hold);
	return true;
}

GLOBAL int group_release(u64 pod, u64 group, s64 hold)
{
	s64 *holds = key_holds_of(pod, group);

	// A rollback drops the holds, and leaves the connections.
	if (!holds || !(u32)((u64)*holds / (u64)hold) || __sync_fetch_and_add(holds, -hold) != hold)
		return 0;

	struct key_upkeep *upkeep = key_upkeep_of(pod);

	if (upkeep && group < ONCE(upkeep->groups_swept))
		key_group_free(pod, group);
	return 0;
}

GLOBAL int key_wait_begin(struct connection *c)
{
	if (!c)
		return 0;

	u64 pod = c->key.pod, added = c->tls.first_key = keys_added(c);
	struct key_upkeep *upkeep = key_upkeep_of(pod);

	if (!upkeep) {
		update(&key_upkeep, &(struct key_upkeep_key){pod},
		       &(struct key_upkeep){.groups_aged = group_near(added),
					    .groups_swept = group_near(added)},
		       BPF_NOEXIST);
		upkeep = key_upkeep_of(pod);
	}
	if (!upkeep)
		return 0;
	if (!__sync_fetch_and_add(&upkeep->awaited, 1))
		upkeep->awaited_from = upkeep->indexed = added;
	c->stream.key_wait = WAIT_COUNTED;
	if (group_hold(pod, added / KEYS_PER_GROUP, HOLD_ONWARD))
		c->stream.key_wait |= WAIT_ONWARD;
	return 0;
}

INLINE void key_wait_end_onward(struct connection *c)
{
	if (c->stream.key_wait & WAIT_ONWARD)
		group_release(c->key.pod, c->tls.first_key / KEYS_PER_GROUP, HOLD_ONWARD);
	c->stream.key_wait &= ~WAIT_ONWARD;
}

// key_wait_near is called at a Finished or a KeyUpdate. A library makes the next key just before it
// sends that, or just after, but need not use it for a long time.
GLOBAL int key_wait_near(struct connection *c)
{
	if (!c)
		return 0;

	u64 pod = c->key.pod, group = group_near(c->tls.key_near = keys_added(c));

	if (c->tls.near_group || !group_hold(pod, group, HOLD_GROUP))
		return 0;
	if (!group_hold(pod, group + 1, HOLD_GROUP))
		return group_release(pod, group, HOLD_GROUP);
	c->tls.near_group = 1 + group;
	// As a rule those two have all the keys since the ClientHello.
	if (c->tls.first_key / KEYS_PER_GROUP >= group)
		key_wait_end_onward(c);
	return 0;
}

GLOBAL int key_wait_end(struct connection *c)
{
	if (!c)
		return 0;

	struct key_upkeep *upkeep = c->stream.key_wait ? key_upkeep_of(c->key.pod) : NULL;

	if (upkeep && upkeep->awaited > 0)
		__sync_fetch_and_add(&upkeep->awaited, -1);
	key_wait_end_onward(c);
	if (c->tls.near_group) {
		group_release(c->key.pod, c->tls.near_group - 1, HOLD_GROUP);
		group_release(c->key.pod, c->tls.near_group, HOLD_GROUP);
	}
	c->stream.key_wait = c->tls.near_group = 0;
	return 0;
}
