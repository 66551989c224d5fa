// What the files of this folder share, and no other layer uses.
#pragma once

#include "tcp.h"

// The pages that one packet may cause to be searched.
#define PAGE_VISITS_MAX 100000

#define TCP_FLAGS_OFFSET 13
#define TCP_FIN_BIT 0x01

// checksum.c

// What the kernel knows of a packet's checksum, as its ip_summed.
enum checksum_state {
	CHECKSUM_NONE = 0,
	CHECKSUM_UNNECESSARY = 1,
	CHECKSUM_COMPLETE = 2,
	CHECKSUM_PARTIAL = 3,
};

INLINE enum checksum_state checksum_state(struct __sk_buff *skb);
INLINE bool checksum_is_offloaded(struct __sk_buff *skb);

// checksum_is_due says that the receiver's TCP will verify the checksum.
INLINE bool checksum_is_due(struct __sk_buff *skb);

// checksum_of_segment is 0xffff if the segment's checksum is right.
GLOBAL u16 checksum_of_segment(struct __sk_buff *skb, struct tcp_work *w);

// reshape.c

// reshape_limit gives how long a segment may become, if it grows at its end or only at its start.
INLINE u32 reshape_limit(struct __sk_buff *skb, const struct tcp_work *w, bool grows_at_end);

// reshape makes the packet the segment of that range. What it lacks of that must be kept.
GLOBAL bool reshape(struct __sk_buff *skb, struct connection *c, struct tcp_work *w, u64 part,
		    bool keeps_fin);

// resend_buffer.c

GLOBAL bool resend_keep(struct connection *c, struct tcp_work *w, u32 seq, u32 length);
GLOBAL bool resend_read(struct connection *c, struct tcp_work *w, u32 seq, u32 end);
GLOBAL bool resend_overwrite(struct __sk_buff *skb, struct connection *c, struct tcp_work *w);

// overwrite.c

GLOBAL bool segment_move(struct __sk_buff *skb, struct connection *c, struct tcp_work *w, u32 seq);

// segment_copy.c

static const struct segment_copy empty_copy;

INLINE struct page_key first_copy_key(const struct connection *c);
