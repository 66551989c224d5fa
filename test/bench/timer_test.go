//go:build bench

package bench

import (
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/test/testnet"
)

// The kernel can time programs only for the whole machine. So the benchmark's time themselves, while
// a switch is on.
const (
	timerSwitch = "timer_switch"
	timerMap    = "timers"
)

// timer is one program's on one CPU.
type timer struct{ Start, Runs, Nanoseconds uint64 }

// addTimers gives the programs' names, in the order of their timers.
func addTimers(build *loader.Build) (names []string) {
	for _, spec := range build.Specs {
		for name := range spec.Programs {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, spec := range build.Specs {
		spec.Maps[timerSwitch] = &ebpf.MapSpec{Name: timerSwitch, Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1, Pinning: ebpf.PinByName}
		spec.Maps[timerMap] = &ebpf.MapSpec{Name: timerMap, Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: 24, MaxEntries: uint32(len(names)), Pinning: ebpf.PinByName}
		for name, program := range spec.Programs {
			program.Instructions = timed(program.Instructions, slices.Index(names, name))
		}
	}
	return names
}

// timed reads the clock before a program's main function, and in place of each of its returns.
func timed(program asm.Instructions, number int) asm.Instructions {
	// It keeps a register in R6, and leaves the timer in R7 and the time in R0.
	readClock := func(kept asm.Register, otherwise string) asm.Instructions {
		return asm.Instructions{
			asm.Mov.Reg(asm.R6, kept),
			asm.LoadMapValue(asm.R1, 0, 0).WithReference(timerSwitch),
			asm.LoadMem(asm.R1, asm.R1, 0, asm.DWord),
			asm.JEq.Imm(asm.R1, 0, otherwise),
			asm.StoreImm(asm.RFP, -4, int64(number), asm.Word),
			asm.LoadMapPtr(asm.R1, 0).WithReference(timerMap),
			asm.Mov.Reg(asm.R2, asm.RFP),
			asm.Add.Imm(asm.R2, -4),
			asm.FnMapLookupElem.Call(),
			asm.JEq.Imm(asm.R0, 0, otherwise),
			asm.Mov.Reg(asm.R7, asm.R0),
			asm.FnKtimeGetNs.Call(),
		}
	}
	start := append(readClock(asm.R1, "timer_started"),
		asm.StoreMem(asm.R7, 0, asm.R0, asm.DWord),
		asm.Mov.Reg(asm.R1, asm.R6).WithSymbol("timer_started"),
	)
	stop := append(readClock(asm.R0, "timer_stopped"),
		asm.LoadMem(asm.R1, asm.R7, 0, asm.DWord),
		asm.JEq.Imm(asm.R1, 0, "timer_stopped"),
		asm.StoreImm(asm.R7, 0, 0, asm.Word),
		asm.StoreImm(asm.R7, 4, 0, asm.Word),
		asm.Sub.Reg(asm.R0, asm.R1),
		asm.AddAtomic.Mem(asm.R7, asm.R0, asm.DWord, 16),
		asm.Mov.Imm(asm.R0, 1),
		asm.AddAtomic.Mem(asm.R7, asm.R0, asm.DWord, 8),
		asm.Mov.Reg(asm.R0, asm.R6).WithSymbol("timer_stopped"),
		asm.Return(),
	)
	stop[0] = stop[0].WithSymbol("timer_stop")

	end := 1 + slices.IndexFunc(program[1:], func(ins asm.Instruction) bool { return ins.Symbol() != "" })
	if end == 0 {
		end = len(program)
	}
	main := slices.Clone(program[:end])
	start[0] = start[0].WithSymbol(main[0].Symbol())
	if function := btf.FuncMetadata(&main[0]); function != nil {
		start[0] = btf.WithFuncMetadata(start[0], function).WithSource(main[0].Source())
	}
	main[0] = btf.WithFuncMetadata(main[0].WithSymbol(""), nil)
	for i, ins := range main {
		if ins.OpCode == asm.Return().OpCode {
			main[i] = asm.Ja.Label("timer_stop")
		}
	}
	return slices.Concat(start, main, stop, program[end:])
}

// setTimers switches them on or off.
func (n *node) setTimers(t *testing.T, on uint64) {
	t.Helper()
	testnet.Must(t, n.State().Map(timerSwitch).Put(uint32(0), on))
}

// timers gives each program's sum over the CPUs.
func (n *node) timers(t *testing.T) map[string]timer {
	t.Helper()
	all := map[string]timer{}
	for number, name := range n.programs {
		var each []timer
		testnet.Must(t, n.State().Map(timerMap).Lookup(uint32(number), &each))
		for _, one := range each {
			all[name] = timer{Runs: all[name].Runs + one.Runs, Nanoseconds: all[name].Nanoseconds + one.Nanoseconds}
		}
	}
	return all
}
