// Secrets, and their bindings to pods.
//
// The kernel knows a placeholder only by its random letters: a kept prefix and a trailing newline
// are the same in the value, so Go leaves them out of both. The first 8 letters are its tag.
//
// Entries of `secrets` and `values` never change. To alter a value or a policy, Go writes them
// under a new random id, points the bindings at it, and then deletes the old. Deleted entries are
// reused at once, so a reader checks afterwards that the binding still has the id that it read.
#pragma once

#include "allow.h"
#include "rule.h"

enum secret_limit {
	SECRETS_MAX = 65536,
	SECRET_HOSTS_MAX = 64,
	SECRET_PORTS_MAX = 16,
	SECRET_HEADERS_MAX = 8,
	TAG_SIZE = 8,
	VALUE_SIZE_MAX = 16384,
	VALUE_CHUNK_SIZE = 256,
	VALUE_CHUNKS_MAX = 262144,
	HEADER_NAME_SIZE = 64,
};

enum host_rule_kind {
	HOST_RULE_NAME = 1,    // match starts with the rule's id in name_rules
	HOST_RULE_NETWORK = 2, // match is an address with its host bits clear
	HOST_RULE_ANY = 3,
};

struct host_rule {
	struct addr match;
	u8 kind;
	u8 prefix_length; // of 128, so 96 more than an IPv4 prefix's
	u8 reserved[6];
};

struct secret {
	u64 tag;    // the first letters, as they lie in memory
	u32 length; // of the letters
	u32 places;
	u32 host_count;
	u32 port_count; // 0 allows any port
	u32 header_count;
	u32 prefix_length; // of the kept prefix, for display only
	u16 ports[SECRET_PORTS_MAX];
	u64 headers[SECRET_HEADERS_MAX]; // ids in header_names, for PLACE_NAMED_HEADER
	struct host_rule hosts[SECRET_HOSTS_MAX];
	u8 name[576];  // namespace/name/key
	u32 shortfall; // so much shorter is the value, which spaces fill up in its chunks
	u8 reserved[52];
	u64 context; // a hash of the public text around the letters, or 0 if none; only Go reads it
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 2 * SECRETS_MAX); // old and new, while all are replaced
	__type(key, u64);
	__type(value, struct secret);
	PINNED;
} secrets SEC(".maps");

struct value_key {
	u64 secret;
	u64 chunk;
};

struct value_chunk {
	u8 placeholder[VALUE_CHUNK_SIZE];
	u8 value[VALUE_CHUNK_SIZE];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, VALUE_CHUNKS_MAX);
	__type(key, struct value_key);
	__type(value, struct value_chunk);
	PINNED;
} values SEC(".maps");

struct binding_key {
	u64 pod;
	u64 tag;
};

// Go writes a binding only to change its secret, since a write forgets the count.
struct binding {
	u64 secret;
	u64 reserved_too[2];
	u64 swaps;
	u64 reserved;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 2 * SECRETS_MAX);
	__type(key, struct binding_key);
	__type(value, struct binding);
	PINNED;
} bindings SEC(".maps");

// Lower case, and padded with at least one zero.
struct header_name {
	u8 text[HEADER_NAME_SIZE];
} ALIGNED;

// The names in `header:NAME` places. An id is a hash of the name, made by Go, and is never 0.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 16384);
	__type(key, struct header_name);
	__type(value, u64);
	PINNED;
} header_names SEC(".maps");
