// What the files of this folder share, and no other layer uses.
#pragma once

#include "engine.h"

enum outcome {
	OUTCOME_PASS,
	OUTCOME_DROP,
	OUTCOME_RESET,
	OUTCOME_ANSWER, // dropped, and acknowledged
};

// abort.c

GLOBAL enum outcome give_up(struct connection *c, enum reason reason, bool can_go_on);

// cursor.c

INLINE enum step cursor_step(struct __sk_buff *skb, struct connection *c, struct request_work *w);

INLINE enum step cursor_skip(struct __sk_buff *skb, struct connection *c, struct request_work *w,
			     u32 length);

// bulk.c

INLINE bool body_is_passing(const struct connection *c);
INLINE bool bulk_may_start(const struct connection *c, const struct request_work *w);
INLINE bool bulk_is_data(struct connection *c, struct request_work *w, u32 content, u8 byte);
GLOBAL bool bulk_pass(struct __sk_buff *skb, struct connection *c, struct request_work *w);

// records.c

INLINE enum step records_advance(struct __sk_buff *skb, struct connection *c,
				 struct request_work *w);
INLINE bool records_must_go_on(const struct connection *c, const struct request_work *w);
INLINE u32 records_needed_from(const struct connection *c);
INLINE bool records_can_stop(const struct connection *c);

// follow.c

INLINE enum outcome segment_follow(struct __sk_buff *skb, struct connection *c,
				   struct request_work *w);

// segment.c

GLOBAL int work_wipe(struct request_work *w);
INLINE void segment_unlock(struct connection *c, struct request_work *w);

// reply_entry.c

// reply_create is called at the ClientHello. What the server sends after that is TLS.
GLOBAL int reply_create(struct connection *c, struct request_work *w);

// reply_close is called when its connection is deleted.
INLINE void reply_close(const struct connection *c);

// reply_forget wipes and frees all that serves to read on.
GLOBAL int reply_forget(struct reply *reply);

INLINE void reply_unlock(struct reply *reply);

// reply_records.c

// reply_advance moves the cursor as far as the bytes that have been seen allow.
GLOBAL enum step reply_advance(struct __sk_buff *skb, struct reply *reply, struct response_work *w);

// reply_needed_from gives the first byte that may have to be read again.
INLINE u32 reply_needed_from(const struct reply *reply);

// reply_follow.c

// reply_follow takes in a segment that leaves no gap, and decides what is released.
INLINE enum step reply_follow(struct __sk_buff *skb, struct reply *reply, struct response_work *w);
