// One CPU at a time per connection. A bpf_spin_lock would forbid calls while it is held.
#include "tcp.h"

// Longer than it takes to search the largest segment for placeholders.
#define LOCK_WAIT_NS 900000

INLINE bool connection_try_lock(struct connection *c)
{
	return !__sync_val_compare_and_swap(&c->lock, 0, 1);
}

// connection_wait gives up after a while, since the holder may be what this program interrupted.
GLOBAL bool connection_wait(struct connection *c)
{
	if (!c)
		return false;

	u64 until = bpf_ktime_get_ns() + LOCK_WAIT_NS;

	repeat (LOCK_WAIT_NS) {
		if (!ONCE(c->lock) && connection_try_lock(c))
			return true;
		if (bpf_ktime_get_ns() > until)
			break;
	}
	return false;
}

INLINE bool connection_lock(struct connection *c, const struct connection_key *key)
{
	if (unlikely(!connection_try_lock(c)) && !connection_wait(c))
		return false;
	if (ONCE(c->stage) != STAGE_UNUSED && connection_is(c, key))
		return true;
	connection_unlock(c);
	return false;
}
