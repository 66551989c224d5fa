// The kernel offers its tracing helpers and kfuncs only to programs with a GPL-compatible licence.
#pragma once

#include "kernel.h"

char program_license[] SEC("license") = "Dual MIT/GPL";
