// What the files of this folder share, and no other layer uses.
#pragma once

#include "secret.h"

// allow.c

INLINE void method_set(struct method *method, const u8 *text, u32 length);

// allow_refusal tries the rules of the work area's match on the request that the parser is in.
GLOBAL enum reason allow_refusal(struct connection *c, struct secret_work *w);

// refusal_report is for a placeholder that stays.
INLINE void refusal_report(struct connection *c, struct secret_work *w, enum reason reason);

// destination.c

// destination_address gives zeros for a tunnel to a name, whose address only the proxy knows.
INLINE struct addr destination_address(const struct connection *c);

INLINE struct binding *binding_of(const struct connection *c, u64 tag);
INLINE bool binding_has(const struct connection *c, u64 tag, u64 secret);

// evidence.c

INLINE void evidence_swap(const struct connection *c, const struct match *swap);

// evidence_unknown_tag is for letters that could be a tag, and are none of the pod's.
INLINE void evidence_unknown_tag(struct connection *c, struct text *text, u32 at, u32 to);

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

INLINE enum reason policy_refusal(struct connection *c, struct secret_work *w,
				  const struct secret *secret);

// placeholder.c

INLINE bool match_is_current(const struct connection *c, const struct secret_work *w);
INLINE void swap_enter(struct connection *c, struct secret_work *w, const struct match *swap);

// sieve.c

// sieve_pass gives an offset in the text ahead before which no tag of the pod's starts. It needs
// more than a tag's length.
INLINE u32 sieve_pass(struct connection *c, struct secret_work *w, u32 from, u32 to);
