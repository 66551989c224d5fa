// What every program needs from the kernel and the compiler.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <linux/bpf.h>
#include <linux/errno.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s32 s32;
typedef __s64 s64;

#define INLINE static __always_inline __attribute__((unused))

// A global function is verified once, whoever calls it. In return it must test its pointer
// arguments for NULL, and must return a scalar.
#define GLOBAL __attribute__((noinline))

#define ALIGNED __attribute__((aligned(8)))
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("nounroll")
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define ONCE(place) (*(volatile typeof(place) *)&(place))

// BPF has no prefetch instruction, but loads that nothing waits for miss the cache side by side.
#define prefetch(place) ((void)*(volatile const u8 *)&(place))

// A pinned map keeps its name and contents across upgrades, and is shared by every object that
// declares it. Maps without this mark are made anew with their programs.
#define PINNED __uint(pinning, LIBBPF_PIN_BY_NAME)

#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL

// tcx verdicts, which older UAPI headers lack.
#define VERDICT_NEXT (-1)
#define VERDICT_DROP 2

INLINE u64 min(u64 a, u64 b)
{
	return a < b ? a : b;
}

// at_most clamps an index in a way that the verifier can follow: the compiler may neither drop
// the test nor make it on a copy of the register.
#define at_most(value, limit)                                                              \
	({                                                                                 \
		u64 clamped = (value);                                                     \
		asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(clamped) : "i"(limit)); \
		clamped;                                                                   \
	})

// masked is `value & mask` in a form that the compiler cannot prove redundant and drop.
INLINE u64 masked(u64 value, u64 mask)
{
	asm volatile("" : "+r"(value));
	return value & mask;
}

// Open-coded iterators: the verifier checks the body until its state repeats, not once per round.
// A variable that is carried between rounds and used as an index must start from memory or
// from an argument, since a known constant never repeats.
struct bpf_iter_num {
	u64 opaque[1];
} ALIGNED;

extern int bpf_iter_num_new(struct bpf_iter_num *it, int start, int end) __ksym;
extern int *bpf_iter_num_next(struct bpf_iter_num *it) __ksym;
extern void bpf_iter_num_destroy(struct bpf_iter_num *it) __ksym;

#define ITERATOR(name, from, to)                                                 \
	struct bpf_iter_num name __attribute__((cleanup(bpf_iter_num_destroy))), \
	    *name##_started __attribute__((unused)) = (bpf_iter_num_new(&name, from, to), NULL)

// for_range sets i, which the caller declares, to each number from `from` up to but excluding `to`.
#define for_range(i, from, to)                                     \
	for (ITERATOR(each_##i, from, to); ({                      \
		     int *next_##i = bpf_iter_num_next(&each_##i); \
		     if (next_##i)                                 \
			     i = *next_##i;                        \
		     next_##i != NULL;                             \
	     });)

#define repeat(times) for (ITERATOR(rounds, 0, times); bpf_iter_num_next(&rounds);)

// An element's memory is refilled from a per-CPU cache by an interrupt, so an insertion that finds
// the cache empty succeeds a moment later.
INLINE bool update(void *map, const void *key, const void *value, u64 flags)
{
	long error = -ENOMEM;

	repeat (1000) {
		error = bpf_map_update_elem(map, key, value, flags);
		if (error != -ENOMEM)
			break;
	}
	// Or the compiler computes the result from a register that the verifier finds unset.
	barrier_var(error);
	return !error;
}

#define insert(...) update(__VA_ARGS__, BPF_ANY)

// The fields of kernel structs that the programs read. Their offsets are relocated at load time.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct net {
	u64 net_cookie;
};

struct net_device {
	struct {
		struct net *net;
	} nd_net;
};

struct sk_buff {
	struct net_device *dev;
	u8 ip_summed : 2;
	unsigned int end;
	unsigned char *head;
};

struct skb_shared_info {
	u8 flags;
	u8 tx_flags;
};

struct nsproxy {
	struct net *net_ns;
};

struct task_struct {
	struct nsproxy *nsproxy;
};
#pragma clang attribute pop

extern void *bpf_cast_to_kern_ctx(void *context) __ksym;
extern void *bpf_rdonly_cast(const void *object, u32 btf_id) __ksym;

INLINE struct sk_buff *kernel_skb(struct __sk_buff *skb)
{
	return bpf_cast_to_kern_ctx(skb);
}
