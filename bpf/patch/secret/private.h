// What the files of this folder share, and no other layer uses.
#pragma once

#include "secret.h"

// destination.c

INLINE struct binding *binding_of(const struct connection *c, u64 tag);
INLINE bool binding_has(const struct connection *c, u64 tag, u64 secret);

// hosts.c

enum host_verdict {
	HOST_REFUSED = 0,
	HOST_ALLOWED = 1,
	HOST_ANY = 2,
};

INLINE enum host_verdict secret_host_verdict(struct connection *c, struct secret_work *w,
					     const struct secret *secret);
INLINE bool secret_allows_port(const struct connection *c, const struct secret *secret);

// policy.c

GLOBAL enum reason policy_refusal(struct connection *c, struct secret_work *w,
				  const struct secret *secret);

// placeholder.c

INLINE bool match_is_current(const struct connection *c, const struct secret_work *w);
INLINE void swap_enter(struct connection *c, const struct match *swap);
