// Addresses and names, in the one form that all maps use.
#pragma once

#include "kernel.h"

// An IPv6 address, or an IPv4 address mapped into ::ffff:0:0/96.
struct addr {
	u8 bytes[16];
} ALIGNED;

#define NAME_SIZE 256
#define NAME_LENGTH_MAX 253

// A host name: lower case, dotted, with no trailing dot, and padded with zeros.
struct name {
	u8 text[NAME_SIZE];
} ALIGNED;

// A name followed by enough zeros that each of its suffixes is a struct name too.
struct padded_name {
	struct name name;
	u8 zeros[NAME_SIZE];
};

INLINE bool addr_equal(const struct addr *a, const struct addr *b)
{
	const u64 *x = (const u64 *)a, *y = (const u64 *)b;

	return ((x[0] ^ y[0]) | (x[1] ^ y[1])) == 0;
}

INLINE void addr_set_v4(struct addr *addr, __be32 v4)
{
	u32 *words = (u32 *)addr;

	words[0] = words[1] = 0;
	words[2] = bpf_htonl(0xffff);
	words[3] = v4;
}

INLINE bool addr_is_v4(const struct addr *addr)
{
	const u32 *words = (const u32 *)addr;

	return !(words[0] | words[1]) && words[2] == bpf_htonl(0xffff);
}

INLINE __be32 addr_v4(const struct addr *addr)
{
	return ((const u32 *)addr)[3];
}

INLINE u8 to_lower(u8 c)
{
	return c + (((u8)(c - 'A') < 26) << 5);
}
