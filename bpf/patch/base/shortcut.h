// Shortcuts take a common case whole, or leave it untouched to the general code. Each is a second
// implementation, so tests and benchmarks load the program without it too.
#pragma once

#include "common/kernel.h"

enum shortcut {
	SHORTCUT_WINDOW = 1 << 0,
	SHORTCUT_BULK = 1 << 1,
	SHORTCUT_UPLOAD = 1 << 2,
	SHORTCUT_PLAIN_LINES = 1 << 3,
	SHORTCUT_INDEXED = 1 << 4,
	SHORTCUT_RECALL = 1 << 5,
	SHORTCUT_RECALL_LINES = 1 << 6,
	SHORTCUT_DOWNLOAD = 1 << 7,
	SHORTCUT_SIEVE = 1 << 8,
};

const volatile enum shortcut shortcuts_off;

#define takes(shortcut) (!(shortcuts_off & (shortcut)))
