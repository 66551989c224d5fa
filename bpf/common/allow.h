// The requests that may carry a secret, by method and path.
#pragma once

#include "kernel.h"

enum allow_limit {
	ALLOW_RULES_MAX = 128,
	ALLOW_METHODS_MAX = 31, // the bit after theirs stands for all others
	ALLOW_PATHS_SIZE = 16384,
	METHOD_SIZE = 24,
};

// What a rule's path has beside its own text.
enum allow_wildcard {
	ALLOW_ONE_SEGMENT = 1,	// for the * of /*
	ALLOW_ANY_SEGMENTS = 2, // for all of /**
};

struct method {
	u8 text[METHOD_SIZE]; // padded with zeros
} ALIGNED;

struct allow_rule {
	u32 methods; // a bit for each in the list's
	u32 path;    // its offset in the list's paths, where a zero ends it
};

struct allow_list {
	u32 rule_count;
	u32 method_count;
	struct method methods[ALLOW_METHODS_MAX];
	struct allow_rule rules[ALLOW_RULES_MAX];
	u8 paths[ALLOW_PATHS_SIZE];
};

// By the id of each secret that has PLACE_RULED. An entry comes before its secret, and goes after.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 16384);
	__type(key, u64);
	__type(value, struct allow_list);
	PINNED;
} allow_lists SEC(".maps");
