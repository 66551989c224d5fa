//go:build bench

package bench

import (
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/test/testnet"
)

const stopwatchMap = "stopwatch"

// installTimed makes an installation whose stream programs time themselves. Unlike -bpf-time, that
// concerns no other program of the machine.
func installTimed(t *testing.T, name string) *node {
	t.Helper()
	build, err := loader.BuiltIn()
	testnet.Must(t, err)
	for _, object := range build.Specs {
		if object.Programs[bpf.PatchProgPatch] != nil {
			object.Maps[stopwatchMap] = &ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1, Pinning: ebpf.PinByName}
			addStopwatch(object.Programs[bpf.PatchProgPatch])
			addStopwatch(object.Programs[bpf.PatchProgReplies])
		}
	}
	return installBuild(t, name, build)
}

// addStopwatch subtracts the time from the map's word at a program's start, and adds it at its end.
func addStopwatch(program *ebpf.ProgramSpec) {
	addTime := func(kept asm.Register, sign int32) asm.Instructions {
		return asm.Instructions{
			asm.Mov.Reg(asm.R6, kept), asm.FnKtimeGetNs.Call(), asm.Mul.Imm(asm.R0, sign),
			asm.LoadMapValue(asm.R1, 0, 0).WithReference(stopwatchMap), asm.StoreXAdd(asm.R1, asm.R0, asm.DWord), asm.Mov.Reg(kept, asm.R6),
		}
	}
	start, stop := addTime(asm.R1, -1), append(addTime(asm.R0, 1), asm.Return())
	stop[0] = stop[0].WithSymbol("stop")

	all := program.Instructions
	end := 1 + slices.IndexFunc(all[1:], func(ins asm.Instruction) bool { return ins.Symbol() != "" })
	for i, ins := range all[:end] {
		if ins.OpCode.JumpOp() == asm.Exit {
			all[i] = asm.Ja.Label("stop")
		}
	}
	start[0] = btf.WithFuncMetadata(start[0], btf.FuncMetadata(&all[0])).WithSymbol(all[0].Symbol()).WithSource(all[0].Source())
	all[0] = btf.WithFuncMetadata(all[0].WithSymbol(""), nil)
	program.Instructions = slices.Concat(start, all[:end], stop, all[end:])
}

// stopwatch gives the microseconds that the programs have run. It is wrong while one is running.
func (n *node) stopwatch(t *testing.T) float64 {
	t.Helper()
	var nanoseconds int64
	testnet.Must(t, n.State().Map(stopwatchMap).Lookup(uint32(0), &nanoseconds))
	return float64(nanoseconds) / 1e3
}
