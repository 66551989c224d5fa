package hooks

import (
	"bytes"
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"getkloak.io/kloak/bpf"
)

type amd64 struct{}

const (
	endbr64      = "\xf3\x0f\x1e\xfa"
	frameSetUp   = "\x55\x48\x89\xe5" // push %rbp; mov %rsp,%rbp
	opLea        = 0x8d
	opMovToReg32 = 0xb8 // plus the register
)

func (amd64) name() string { return "amd64" }

func (amd64) alignment() uint64 { return 1 }

// x86 has no way to tell where instructions start, short of decoding them all. So this takes each
// 4 bytes for an operand, and looks at the opcode before them only if the address is in range.
func (amd64) loads(code region, fixed bool, low, high uint64, yield func(place, address uint64) bool) {
	data := code.data
	for i := 3; i+4 <= len(data); i++ {
		operand, at := le.Uint32(data[i:]), code.address+uint64(i)
		if relative := at + 4 + uint64(int32(operand)); relative-low <= high-low {
			const ripRelative, modeMask = 0x05, 0xc7
			if data[i-2] == opLea && data[i-1]&modeMask == ripRelative && !yield(at-3, relative) {
				return
			}
		}
		if uint64(operand)-low <= high-low && fixed && data[i-1]&^7 == opMovToReg32 && !yield(at-1, uint64(operand)) {
			return
		}
	}
}

func (amd64) setsArgument(code []byte, value uint16) bool {
	for i := 0; i+5 <= len(code); i++ {
		if code[i]&^7 == opMovToReg32 && le.Uint32(code[i+1:]) == uint32(value) {
			return true
		}
	}
	return false
}

func (amd64) startsFunction(address uint64, code []byte) bool {
	return address%16 == 0 && bytes.HasPrefix(bytes.TrimPrefix(code, []byte(endbr64)), []byte(frameSetUp))
}

func (amd64) nextCall(address uint64, code []byte) (uint64, bool) {
	for range callWindow {
		inst, err := decode(code)
		if err != nil || inst.Op == x86asm.JMP || inst.Op == x86asm.RET {
			break
		}
		address, code = address+uint64(inst.Len), code[inst.Len:]
		if inst.Op == x86asm.CALL {
			distance, direct := inst.Args[0].(x86asm.Rel)
			return address + uint64(distance), direct
		}
	}
	return 0, false
}

// The kernel emulates a jump or the push of a register. Any other instruction it copies and
// single-steps, which takes a second trap and costs several times as much.
func (amd64) cheapestProbe(code []byte, kind bpf.KeysHookKind) int {
	isGo := kind == bpf.KeysHookKindHOOK_GO_AES_GCM || kind == bpf.KeysHookKindHOOK_GO_CHACHA20
	spare := []x86asm.Arg{x86asm.RAX, x86asm.EAX, x86asm.R10, x86asm.R11}
	if isGo {
		spare = []x86asm.Arg{x86asm.R12}
	}
	at, best := 0, 0
	if bytes.HasPrefix(code, []byte(endbr64)) {
		at = len(endbr64)
	}
	for range 8 {
		inst, err := decode(code[at:])
		if err != nil {
			break
		}
		_, isRegister := inst.Args[0].(x86asm.Reg)
		_, isRelative := inst.Args[0].(x86asm.Rel)
		switch {
		case isGo && inst.Op == x86asm.JBE:
			// Go's stack check. Past it, a call that grows the stack does not trap twice.
			best = at
		case inst.Op == x86asm.PUSH && isRegister, isRelative && inst.Op != x86asm.CALL:
			return at
		case inst.Op == x86asm.TEST, inst.Op == x86asm.CMP:
		case inst.Op != x86asm.MOV && inst.Op != x86asm.LEA:
			return best
		case kind != bpf.KeysHookKindHOOK_OPENSSL1CIPHER && !slices.Contains(spare, inst.Args[0]):
			// That one hook reads no argument.
			return best
		}
		at += inst.Len
	}
	return best
}

// decode reads one instruction, from a padded copy so that the decoder cannot run off the end.
func decode(code []byte) (x86asm.Inst, error) {
	var longest [32]byte
	n := copy(longest[:15], code)
	inst, err := x86asm.Decode(longest[:], 64)
	if err == nil && (inst.Op == 0 || inst.Len > n) {
		err = x86asm.ErrTruncated
	}
	return inst, err
}
