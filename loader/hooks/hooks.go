// Package hooks finds, in an ELF file, the functions through which a TLS library's keys pass.
//
// It knows no versions. A function is found by its symbol, in Go's function table, or by a string
// that it refers to. A probe goes only at the start of a function that the file itself vouches for,
// so a wrong guess captures nothing but cannot harm the program.
//
// The files come from workloads. They are mapped, not read into the heap, the work is linear in
// their size, and no content makes the package panic.
package hooks

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/bpf"
)

// SizeMax is the size of the largest file that is analysed.
const SizeMax = 2 << 30

// ErrNotProgram means that a file is no executable or library for amd64 or arm64.
var ErrNotProgram = errors.New("not a 64-bit ELF program or library for amd64 or arm64")

// Report says which TLS a file holds.
type Report struct {
	Path string `json:"path"`
	// Arch is amd64 or arm64.
	Arch string `json:"arch"`
	// Stacks is empty if the file itself has no TLS that is known.
	Stacks []Stack `json:"stacks"`
	// Libraries are those that the file links to and that have stacks. Only Inspect fills it.
	Libraries []Report `json:"libraries,omitempty"`

	needed, searchPath []string
}

// Stack is one TLS implementation in a file.
type Stack struct {
	Name      string `json:"name"`
	Supported bool   `json:"supported"`
	// Note says what is not covered, and what to do about it.
	Note  string `json:"note,omitempty"`
	Hooks []Hook `json:"hooks,omitempty"`
}

// Hook is a place for a probe.
type Hook struct {
	Function string `json:"function"`
	// Offset is in the file.
	Offset uint64 `json:"offset"`
	// Kind is the probe's cookie.
	Kind bpf.KeysHookKind `json:"-"`
	// Code is the instruction at the offset and what follows it.
	Code [16]byte `json:"-"`
}

// Hooks lists the hooks of all the file's own stacks.
func (r Report) Hooks() []Hook {
	var all []Hook
	for _, stack := range r.Stacks {
		all = append(all, stack.Hooks...)
	}
	return all
}

// IsDynamic says that the file needs libraries, and so a loader.
func (r Report) IsDynamic() bool { return len(r.needed) > 0 }

// Analyze reports on an open file.
func Analyze(file *os.File) (report Report, err error) {
	info, err := file.Stat()
	switch {
	case err != nil:
		return Report{}, err
	case !info.Mode().IsRegular() || info.Size() == 0:
		return Report{}, ErrNotProgram
	case info.Size() > SizeMax:
		return Report{}, fmt.Errorf("the file is larger than the %d MiB that are searched for TLS", SizeMax>>20)
	}
	// Shared, since the kernel would put the probes' own breakpoints in a private mapping.
	data, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return Report{}, fmt.Errorf("map the file: %w", err)
	}
	// The file may shrink or change under the mapping.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			if _, ok := cause.(runtime.Error); !ok {
				panic(cause)
			}
			err = fmt.Errorf("the file changed or could not be read while it was searched: %v", cause)
		}
		err = errors.Join(err, unix.Munmap(data))
	}()
	return analyze(data)
}

func analyze(data []byte) (Report, error) {
	f, err := parse(data)
	if err != nil {
		return Report{}, err
	}
	// Kloak's own programs hold every string that is searched for, and this one too.
	if f.has("kloak: these strings are only searched for") {
		f.constants = nil
	}
	report := Report{Arch: f.arch.name(), Stacks: []Stack{}}
	report.needed, report.searchPath = f.libraries()
	for _, find := range []func(*image) *Stack{findGo, findOpenSSL, findGnuTLS, findRustls, findJava} {
		report.add(find(f))
	}
	report.Stacks = append(report.Stacks, findUnsupported(f)...)
	report.add(findBoringSSL(f, len(report.Stacks) > 0))
	return report, nil
}

func (r *Report) add(stack *Stack) {
	if stack != nil {
		stack.Supported = len(stack.Hooks) > 0
		r.Stacks = append(r.Stacks, *stack)
	}
}
