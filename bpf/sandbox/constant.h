// What the sandbox's programs and Go agree on.
#pragma once

enum sandbox_constant {
	SYN_ADMITTED = 1, // the mark of a SYN that the relay has sent again
	SYN_SIZE_MAX = 128,
	// The machine's 127.x.y.z crosses the veth as 254.x.y.z, and its ::1 as fd6b:6c6f::1.
	LOOPBACK_ALIAS_V4 = 254,
	LOOPBACK_ALIAS_V6 = 0xfd6b6c6f,
};

const enum sandbox_constant *sandbox_constant_in_btf __attribute__((unused));
