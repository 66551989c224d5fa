package upgrade

import (
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/maps"
)

// Release 2 counts each pod's packets in a field at the end of its reserved space, and all packets
// in a map of its own.
const (
	addedMap   = "packets"
	addedField = len(bpf.StatePodState{}.Reserved) - 1
)

// release 1 is this tree. Release 2 is what a later one may be: it adds a field and a map, and
// doubles the secrets' maps.
func release(number int) (*loader.Build, error) {
	build, err := loader.BuiltIn()
	if err != nil || number == 1 {
		return build, err
	}
	build.Layout++
	for _, object := range build.Specs {
		for name, m := range object.Maps {
			if maps.IsSecretsMap(name) {
				m.MaxEntries *= 2
			}
		}
		if program := object.Programs[bpf.NodeProgram]; program != nil {
			object.Maps[addedMap] = &ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1, Pinning: ebpf.PinByName}
			prepend(program, countPacket())
		}
	}
	return build, nil
}

func countPacket() asm.Instructions {
	const ifindex = 40 // in struct __sk_buff
	field := int16(unsafe.Offsetof(bpf.StatePodState{}.Reserved)) + 8*int16(addedField)
	lookUp := func(name string) asm.Instructions {
		return asm.Instructions{
			asm.LoadMapPtr(asm.R1, 0).WithReference(name), asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, "counted"),
		}
	}
	keyOnStack := asm.Instructions{asm.StoreMem(asm.RFP, -4, asm.R1, asm.Word), asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, -4)}
	increment := func(offset int16) asm.Instructions {
		return asm.Instructions{asm.Add.Imm(asm.R0, int32(offset)), asm.Mov.Imm(asm.R1, 1), asm.StoreXAdd(asm.R0, asm.R1, asm.DWord)}
	}
	return slices.Concat(
		asm.Instructions{asm.Mov.Reg(asm.R6, asm.R1), asm.Mov.Imm(asm.R1, 0)}, keyOnStack, lookUp(addedMap), increment(0),
		asm.Instructions{asm.LoadMem(asm.R1, asm.R6, ifindex, asm.Word)}, keyOnStack, lookUp(bpf.StateMapVeths),
		asm.Instructions{asm.Mov.Reg(asm.R2, asm.R0)}, lookUp(bpf.StateMapPodStates), increment(field),
		asm.Instructions{asm.Mov.Reg(asm.R1, asm.R6).WithSymbol("counted")},
	)
}

// prepend moves what marks the start of the program, its name and its BTF, to the new start.
func prepend(program *ebpf.ProgramSpec, prologue asm.Instructions) {
	first := &program.Instructions[0]
	prologue[0] = btf.WithFuncMetadata(prologue[0], btf.FuncMetadata(first)).WithSymbol(first.Symbol()).WithSource(first.Source())
	*first = btf.WithFuncMetadata(first.WithSymbol(""), nil)
	program.Instructions = append(prologue, program.Instructions...)
}
