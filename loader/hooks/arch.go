package hooks

import (
	"debug/elf"

	"getkloak.io/kloak/bpf"
)

// callWindow is how many instructions may lie between loading an argument and the call.
const callWindow = 24

// arch is what has to be known of an instruction set.
type arch interface {
	name() string
	// alignment is that of an instruction.
	alignment() uint64
	// loads yields the instructions that seem to put an address from low to high in a register.
	// Only code at a fixed address can have it as an immediate.
	loads(code region, fixed bool, low, high uint64, yield func(place, address uint64) bool)
	// setsArgument tells whether the code seems to put a small number in an argument's register.
	setsArgument(code []byte, value uint16) bool
	// startsFunction tells whether the code at an address begins by setting up a frame.
	startsFunction(address uint64, code []byte) bool
	// nextCall gives the target of the call that the code runs into, if that is a direct one.
	nextCall(address uint64, code []byte) (uint64, bool)
	// cheapestProbe gives the offset in a function of the instruction that costs least to probe,
	// among those where the arguments and the stack pointer are still as on entry.
	cheapestProbe(code []byte, kind bpf.KeysHookKind) int
}

var archs = map[elf.Machine]arch{elf.EM_X86_64: amd64{}, elf.EM_AARCH64: arm64{}}
