// What the secret layer remembers: a connection's host, and its last swap.
#pragma once

#include "common/secret.h"
#include "tcp.h"

// Which host the connection belongs to, and so which secrets it may carry.
struct destination {
	struct name name; // from the ClientHello, or else the virtual IP
	u64 rules[CONNECTION_RULES_MAX];
	u32 places;
	u32 name_length;
	u8 has_server_name;
	u8 name_reached; // the address is the name's
	u16 tunnel_port; // that a proxy was asked for, or 0
	u32 interface;	 // in the pod, by which the connection leaves; see hooks/fence.c
};

// The secret whose placeholder is at hand.
struct match {
	u64 tag;
	u64 secret;
	u32 length;
	bool needs_host;
	u8 reserved;
	u16 shortfall; // of its value
};

#define RECALL_SIZE 128
#define RECALL_LINE_SIZE 64

// The last swap that is worth making again, and the last Host line that agreed.
struct recall {
	struct match match;
	u64 name_id;
	u32 place;
	u32 kind;
	u32 length;	 // 0 when there is none
	u16 lead_length; // of what its HTTP/1.1 line has before it, or 0
	u16 host_length;
	u8 host[RECALL_LINE_SIZE];
	u8 lead[RECALL_LINE_SIZE];
	u8 sent[RECALL_SIZE];
	u8 swapped[RECALL_SIZE];
};
