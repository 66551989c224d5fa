// What the TCP layer remembers of a stream.
#pragma once

#include "common/kernel.h"

enum connection_limit {
	CONNECTIONS_MAX = 131072,
	POD_CONNECTIONS_MAX = 16384,
	PORT_SLOTS = 16384,
	PAGES_MAX = 65536,
	POD_PAGES_MAX = 8192,
	PAGE_PIECES = 32,
	PAGE_BYTES = 1536,
	COPIES_MAX = 8192,
	POD_COPIES_MAX = 1024,
	COPY_BYTES = 4000,
	CONNECTION_RULES_MAX = 8,
};

// Bytes as they went out. Where pieces overlap, the later holds.
struct piece {
	u32 seq;
	u16 offset;
	u16 length;
};

struct page {
	u32 first; // the lowest sequence number in this page
	u32 end;   // past the highest in this page or an earlier one
	u32 count;
	u32 used;
	struct piece pieces[PAGE_PIECES];
	u8 bytes[PAGE_BYTES];
};

// Positions in the sender's TCP stream. While it is followed, acked <= released <= seen, and cursor
// <= seen.
struct stream {
	u32 first;    // after the SYN
	u32 acked;    // by the receiver; written without the lock
	u32 released; // let out, and so settled for good
	u32 cursor;   // consumed by the layers above; the bytes from here to `seen` are kept
	u32 seen;
	u32 server_first; // after the server's SYN, or a proxy's answers
	u32 first_page;	  // the pages from this number up to last_page are in the map
	u32 last_page;	  // and this one is in the connection
	u32 early;	  // a segment that has left ahead of a gap; see tcp/gap.c
	u32 early_length; // or 0
	u64 held_since;	  // when the bytes from the cursor on were first held back, or 0
	u8 has_gap;	  // a segment has come early
	u8 patched;	  // some byte has been changed
	u8 server_hello;  // the server has answered in TLS
	u8 routed_back;	  // the connection leads into the pod itself
	u8 ignores_acks;  // for now; see tcp/port_filter.c
	u8 copies_all;	  // its path is long, or has lost a segment; see tcp/segment_copy.c
	u8 key_wait;	  // see tls/key_wait.c
	u8 paused_at;	  // see tcp/pause.c
};

// Held bytes that have been acknowledged in the server's name; see tcp/debt.c.
struct debt {
	u32 end;
	u16 paid_at; // when they were last sent, in milliseconds, or 0
	u8 is_open;
	u8 more_must_come; // after the bytes that are held now
};

// Positions in the server's stream; see tcp/delivery.c. None lags far behind, so all can be
// compared.
struct delivery {
	u32 given;	 // to the pod, of the bytes that are released
	u32 kept_end;	 // of those that the server cannot resend as the pod must get them
	u32 early_end;	 // of those that the pod has got ahead of a gap
	u32 stale_end;	 // of those among them that have since been patched
	u32 blocks_from; // see tcp/early_bytes.c
	u32 first_block;
	u32 blocks;
	u32 fin; // where a FIN has come ahead of a gap
	u32 has_fin;
};

struct segment_copy {
	u32 seq;
	u32 length; // 0 while it is being written
	u8 bytes[COPY_BYTES];
};

struct port_slot {
	u64 connections;  // and in the upper half, those that listen for pure ACKs
	u64 closed_until; // jiffies, up to which the `closed` map is worth a look
};
