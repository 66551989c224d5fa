package hooks

import "getkloak.io/kloak/bpf"

type arm64 struct{}

// pattern is the fixed bits of an instruction, as in the Arm Architecture Reference Manual.
type pattern struct{ mask, bits uint32 }

func (p pattern) is(inst uint32) bool { return inst&p.mask == p.bits }

var (
	a64ADR       = pattern{0x9f000000, 0x10000000}
	a64ADRP      = pattern{0x9f000000, 0x90000000}
	a64AddImm    = pattern{0xffc00000, 0x91000000}
	a64MOVZ      = pattern{0x7fe00018, 0x52800000} // to x0 to x7, unshifted
	a64BL        = pattern{0xfc000000, 0x94000000}
	a64B         = pattern{0xfc000000, 0x14000000}
	a64BranchReg = pattern{0xfe000000, 0xd6000000} // br, blr, ret
	a64PushFrame = pattern{0xffe07fff, 0xa9a07bfd} // stp x29, x30, [sp, #-n]!
	a64GrowStack = pattern{0xff8003ff, 0xd10003ff} // sub sp, sp, #n
)

func (arm64) name() string { return "arm64" }

func (arm64) alignment() uint64 { return 4 }

// An address is loaded by adr, or by adrp and a later add to the same register.
func (arm64) loads(code region, _ bool, low, high uint64, yield func(place, address uint64) bool) {
	var pages [32]uint64
	for i := 0; i+4 <= len(code.data); i += 4 {
		inst, at := le.Uint32(code.data[i:]), code.address+uint64(i)
		distance := uint64(int32(inst<<8)>>13<<2 | int32(inst>>29&3))
		var address uint64
		switch {
		case a64ADRP.is(inst):
			pages[inst&31] = at&^0xfff + distance<<12
			continue
		case a64ADR.is(inst):
			address = at + distance
		case a64AddImm.is(inst):
			address = pages[inst>>5&31] + uint64(inst>>10&0xfff)
			pages[inst&31] = 0
		default:
			continue
		}
		if address-low <= high-low && !yield(at, address) {
			return
		}
	}
}

func (arm64) setsArgument(code []byte, value uint16) bool {
	for ; len(code) >= 4; code = code[4:] {
		if inst := le.Uint32(code); a64MOVZ.is(inst) && uint16(inst>>5) == value {
			return true
		}
	}
	return false
}

func (arm64) startsFunction(_ uint64, code []byte) bool {
	if len(code) < 4 {
		return false
	}
	inst := le.Uint32(code)
	if a64PushFrame.is(inst) {
		return true
	}
	return a64GrowStack.is(inst) && len(code) >= 8 && isStorePair(le.Uint32(code[4:]))
}

// isStorePair tells whether an instruction saves two registers on the stack.
func isStorePair(inst uint32) bool {
	return pattern{0xffc003e0, 0xa90003e0}.is(inst) || pattern{0xffc003e0, 0x6d0003e0}.is(inst)
}

func (arm64) nextCall(address uint64, code []byte) (uint64, bool) {
	for i := 0; i < callWindow*4 && i+4 <= len(code); i += 4 {
		switch inst := le.Uint32(code[i:]); {
		case a64BL.is(inst):
			return address + uint64(i) + uint64(int32(inst<<6)>>4), true
		case a64B.is(inst), a64BranchReg.is(inst):
			return 0, false
		}
	}
	return 0, false
}

func (arm64) cheapestProbe([]byte, bpf.KeysHookKind) int { return 0 }
