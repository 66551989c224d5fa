// The arguments of a probed call.
#pragma once

#include "memory.h"

// Both layouts are part of the kernel's user-space ABI.
#if defined(__TARGET_ARCH_x86)
struct pt_regs {
	u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	u64 orig_ax, ip, cs, flags, sp, ss;
};

#define C_REGISTERS(r) {r->di, r->si, r->dx, r->cx, r->r8, r->r9}
#define C_REGISTER_COUNT 6
#define GO_REGISTERS(r) {r->ax, r->bx, r->cx, r->di, r->si}
#define RETURN_ADDRESS_SIZE 8
#elif defined(__TARGET_ARCH_arm64)
struct pt_regs {
	u64 x[31];
	u64 sp, pc, pstate;
};

#define C_REGISTERS(r) {r->x[0], r->x[1], r->x[2], r->x[3], r->x[4], r->x[5], r->x[6], r->x[7]}
#define C_REGISTER_COUNT 8
#define GO_REGISTERS(r) {r->x[0], r->x[1], r->x[2], r->x[3], r->x[4]}
#define RETURN_ADDRESS_SIZE 0
#endif

struct call {
	u64 pod;
	u64 stack; // of the first argument that has no register
	u64 registers[C_REGISTER_COUNT];
};

INLINE struct call c_call(u64 pod, const struct pt_regs *r)
{
	return (struct call){pod, r->sp + RETURN_ADDRESS_SIZE, C_REGISTERS(r)};
}

INLINE struct call go_call(u64 pod, const struct pt_regs *r)
{
	// On either architecture, Go's stack arguments start one word above the stack pointer.
	return (struct call){pod, r->sp + 8, GO_REGISTERS(r)};
}

// argument gives the nth argument, from 0, or 0 if it cannot be read.
INLINE u64 argument(const struct call *call, const u32 n)
{
	u64 value;

	if (n < C_REGISTER_COUNT)
		return call->registers[n];
	peek(&value, sizeof(value), call->stack + (n - C_REGISTER_COUNT) * sizeof(value));
	return value;
}
