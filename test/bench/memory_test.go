//go:build bench

package bench

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"testing"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/bench/report"
	"getkloak.io/kloak/test/testnet"
)

func idleMemory(t *testing.T) {
	now, full := shared.memory(t)
	results.AddFigure(report.Figure{Key: "memory_idle", Title: "Kernel memory with no pods", Unit: "MiB", Target: report.AtMost(32)}, now)
	results.AddFigure(report.Figure{Key: "memory_full", Title: "Kernel memory if every hash map were full (calculated)", Unit: "MiB"}, full)
}

func (f *fleet) recordMemoryAtScale(t *testing.T, open int) {
	record := func(key string, connections int, target *report.Target) {
		title := fmt.Sprintf("Kernel memory with %d values, %d pods and %d connections", len(f.desired.Secrets), len(f.pods), connections)
		now, _ := f.memory(t)
		results.AddFigure(report.Figure{Key: key, Title: title, Unit: "MiB", Target: target}, now)
	}
	record("memory_scale", open, report.AtMost(234))

	// An empty entry is as large as any, and needs no socket.
	connections := f.State().Map(bpf.PatchMapConnections)
	limit := sized(int(connections.MaxEntries()), 2*open)
	key, entry := make([]byte, connections.KeySize()), make([]byte, connections.ValueSize())
	entries, err := maps.CountEntries(connections)
	testnet.Must(t, err)
	for i := entries; i < limit; i++ {
		binary.NativeEndian.PutUint64(key[8:], uint64(i))
		testnet.Must(t, connections.Update(key, entry, ebpf.UpdateNoExist))
	}
	record("memory_limits", limit, nil)
}

func (n *node) entries(t *testing.T) map[string]int {
	usage, err := n.State().Usage()
	testnet.Must(t, err)
	entries := map[string]int{}
	for _, m := range usage {
		entries[m.Name] = m.Entries
	}
	return entries
}

// memory gives the MiB that the programs and their maps take, and would take with full hash maps.
func (n *node) memory(t *testing.T) (now, full float64) {
	used := map[ebpf.MapID]bool{}
	for _, name := range n.programs {
		info, err := n.Program(name).Info()
		testnet.Must(t, err)
		size, _ := info.Memlock()
		jited, err := info.JitedSize()
		testnet.Must(t, err)
		now += float64(size) + float64(jited)
		ids, _ := info.MapIDs()
		for _, id := range ids {
			used[id] = true
		}
	}
	var room float64
	for id := range used {
		size, left := mapMemory(t, id)
		now, room = now+size, room+left
	}
	return now / mib, (now + room) / mib
}

// mapMemory gives the bytes that a map takes, and those that it may yet take.
func mapMemory(t *testing.T, id ebpf.MapID) (size, room float64) {
	m, err := ebpf.NewMapFromID(id)
	testnet.Must(t, err)
	defer m.Close()
	info, err := m.Info()
	testnet.Must(t, err)
	reported, ok := info.Memlock()
	if !ok && m.Type() != ebpf.LPMTrie { // an empty trie has none
		t.Fatalf("the kernel does not report the memory of map %s", info.Name)
	}
	if m.Type() != ebpf.Hash || m.Flags()&unix.BPF_F_NO_PREALLOC == 0 {
		return float64(reported), 0
	}

	// The kernel reports what it asked its allocator for, and that rounds each entry up.
	const entryHeader, allocatorHeader = 48, 8
	asked := entryHeader + (int(m.KeySize())+7)&^7 + (int(m.ValueSize())+7)&^7
	taken := slabSize(asked + allocatorHeader)
	entries, err := maps.CountEntries(m)
	testnet.Must(t, err)
	return float64(int(reported) + entries*(taken-asked)), float64((int(m.MaxEntries()) - entries) * taken)
}

// slabSize is a power of two, 96 or 192.
func slabSize(bytes int) int {
	size := 1 << bits.Len(uint(bytes-1))
	if between := size / 4 * 3; bytes <= between && (between == 96 || between == 192) {
		return between
	}
	return size
}
