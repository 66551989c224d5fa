package agent

import (
	"fmt"
	"os"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"strings"

	"golang.org/x/sys/unix"
)

// shedStartUp gives back the memory that only starting needed: the heap in which the programs were
// prepared, and the pages of the executable that its libraries' initialisation touched.
func shedStartUp() {
	debug.FreeOSMemory()
	smaps, _ := os.ReadFile("/proc/self/smaps")
	executable, _ := os.Executable()
	for _, m := range cleanFileMappings(string(smaps), executable) {
		// They are mapped again when they are used. If this fails, they only stay.
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.start, m.end-m.start, unix.MADV_DONTNEED)
	}
}

// idleHeapMax is how much free memory the runtime may hold on to.
const idleHeapMax = 2 << 20

// shedIdleHeap gives back what a burst of new pods has left free. The runtime would take minutes.
func shedIdleHeap() {
	free := []runtimemetrics.Sample{{Name: "/memory/classes/heap/free:bytes"}}
	if runtimemetrics.Read(free); free[0].Value.Uint64() > idleHeapMax {
		debug.FreeOSMemory()
	}
}

type mapping struct{ start, end uintptr }

// cleanFileMappings gives the read-only mappings of a file that hold nothing but its own pages.
// That leaves out what a dynamic linker has relocated.
func cleanFileMappings(smaps, path string) (clean []mapping) {
	var current mapping
	candidate := false
	for line := range strings.Lines(smaps) {
		switch fields := strings.Fields(line); {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &current.start, &current.end)
			candidate = err == nil && len(fields) == 6 && fields[5] == path && !strings.Contains(fields[1], "w")
		case candidate && fields[0] == "Anonymous:" && fields[1] == "0":
			clean = append(clean, current)
		}
	}
	return clean
}
