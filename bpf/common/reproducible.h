// For each object that takes a `struct __sk_buff`, so that it compiles to the same bytes each time.
//
// That struct points to two others. clang writes those that are only pointed to into the BTF in the
// order of their addresses in its own memory. A variable makes one of the two a full definition.
#pragma once

#include "kernel.h"

const struct bpf_flow_keys *defined_flow_keys;
