package bpf

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

// The limits of Linux 6.6. Newer verifiers are more generous, so loading the programs is no test.
const (
	functionsMax   = 256
	framesMax      = 8
	stackMax       = 512
	frameAlignment = 32
)

type function struct {
	stack int
	calls []string
}

// functions reads each function's frame size off the offsets that it uses from the frame pointer.
func functions(instructions asm.Instructions) map[string]*function {
	all := map[string]*function{}
	var current *function
	var frameCopies [asm.R10 + 1]bool
	for _, ins := range instructions {
		if name := ins.Symbol(); name != "" {
			current = &function{}
			all[name] = current
		}
		class, op := ins.OpCode.Class(), ins.OpCode.ALUOp()
		switch {
		case ins.IsFunctionReference():
			current.calls = append(current.calls, ins.Reference())
		case class.IsLoad() && ins.Src == asm.R10, class.IsStore() && ins.Dst == asm.R10:
			current.stack = max(current.stack, -int(ins.Offset))
		case op == asm.Add && frameCopies[ins.Dst]:
			current.stack = max(current.stack, -int(ins.Constant))
		}
		if class.IsALU() || class.IsLoad() {
			frameCopies[ins.Dst] = op == asm.Mov && ins.OpCode.Source() == asm.RegSource && ins.Src == asm.R10
		}
	}
	return all
}

// heaviest gives the chain of calls from a function whose frames weigh most.
func heaviest(all map[string]*function, name string, weigh func(*function) int) (weight int, chain string) {
	for _, callee := range all[name].calls {
		if w, c := heaviest(all, callee, weigh); w > weight {
			weight, chain = w, c
		}
	}
	return weight + weigh(all[name]), fmt.Sprintf("%s(%d) %s", name, all[name].stack, chain)
}

func TestCallsFitTheOldestKernel(t *testing.T) {
	// From the files, since only those for this machine's architecture are embedded.
	objects, err := filepath.Glob("*.o")
	if err != nil || len(objects) == 0 {
		t.Fatalf("no objects: %v", err)
	}
	for _, object := range objects {
		spec, err := ebpf.LoadCollectionSpec(object)
		if err != nil {
			t.Fatal(err)
		}
		for name, program := range spec.Programs {
			all := functions(program.Instructions)
			if len(all) > functionsMax {
				t.Errorf("%s: %s has %d functions: inline some", object, name, len(all))
			}
			if frames, chain := heaviest(all, name, func(*function) int { return 1 }); frames > framesMax {
				t.Errorf("%s: %d frames: %s", object, frames, chain)
			}
			rounded := func(f *function) int { return (max(f.stack, 1) + frameAlignment - 1) &^ (frameAlignment - 1) }
			if stack, chain := heaviest(all, name, rounded); stack > stackMax {
				t.Errorf("%s: %d bytes of stack: %s", object, stack, chain)
			}
		}
	}
}
