// The proxies that the operator trusts, and the tunnels that pods ask them for.
#pragma once

#include "connection.h"

enum proxy_limit {
	PROXY_NETWORKS_MAX = 1024,
	PROXY_NAMES_MAX = 16,
};

struct proxy_network_key {
	u32 prefix_length; // 32 for the port, plus the network's out of 128
	u32 port;	   // 0 for any
	u8 addr[16];
};

// The values are reserved.
struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PROXY_NETWORKS_MAX);
	__type(key, struct proxy_network_key);
	__type(value, u32);
	PINNED;
} proxy_networks SEC(".maps");

// Go gives every pod a rule for the name, with no places, so that its addresses are learned. One
// that has a stand-in has no address, and counts only as the Host of a CONNECT.
struct proxy_name {
	struct name name;
	u32 port; // 0 for any
	u32 has_stand_in;
};

// Numbered from 0, with no gaps.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PROXY_NAMES_MAX);
	__type(key, u32);
	__type(value, struct proxy_name);
	PINNED;
} proxy_names SEC(".maps");

#define ANSWER_LINE_SIZE 64

enum answer_state {
	ANSWER_STATUS = 0,
	ANSWER_FIELDS = 1,
	ANSWER_CHUNK = 2,
	ANSWER_TRAILERS = 3,
	ANSWER_OPENED = 4, // what follows is the host's
	ANSWER_LOST = 5,
};

// The proxy's answers, as far as they have been read. `replies` writes this under its own lock.
struct proxy_answer {
	u32 lock;
	enum answer_state state;
	u32 next; // in the proxy's stream
	u32 refusals;
	u32 body_length;
	u32 line_length;
	u8 is_granted;
	u8 has_length;
	u8 is_chunked;
	u8 may_be_chunked;
	u8 reserved[4];
	u8 line[ANSWER_LINE_SIZE]; // its start, padded with zeros
};

// A tunnel's name and port are in its connection's destination.
struct tunnel {
	struct addr address; // zero if it is asked for by name
	u32 requests;
	u32 lines; // of the request's head so far, or 0 between heads
	u32 end;   // of the last whole head
	u32 reserved[5];
	struct proxy_answer answer;
};

struct tunnel_key {
	u64 pod;
	u64 connection;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, CONNECTIONS_MAX / 4);
	__type(key, struct tunnel_key);
	__type(value, struct tunnel);
	PINNED;
} tunnels SEC(".maps");

INLINE bool is_tunnel(const struct connection *c)
{
	return c->destination.tunnel_port;
}

INLINE struct tunnel *tunnel_of(const struct connection *c)
{
	return bpf_map_lookup_elem(&tunnels, &(struct tunnel_key){c->key.pod, c->id});
}
