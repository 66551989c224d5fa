//go:build compat

package compat

import (
	"bytes"
	"crypto/tls"
	"net/http"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/loader/probes"
	"getkloak.io/kloak/test/compat/capture"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// trapCounter is the installation, with a probe that only counts.
type trapCounter struct {
	*loader.Loader
	probe *ebpf.Program
	count *ebpf.Map
}

func (c trapCounter) Program(name string) *ebpf.Program {
	if name == bpf.KeysProgProbe {
		return c.probe
	}
	return c.Loader.Program(name)
}

func newTrapCounter(t *testing.T) trapCounter {
	count, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1})
	testnet.Must(t, err)
	probe, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.Kprobe, AttachType: ebpf.AttachTraceUprobeMulti,
		Instructions: asm.Instructions{
			asm.LoadMapValue(asm.R1, count.FD(), 0),
			asm.Mov.Imm(asm.R2, 1),
			asm.StoreXAdd(asm.R1, asm.R2, asm.DWord),
			asm.Mov.Imm(asm.R0, 0),
			asm.Return(),
		},
	})
	testnet.Must(t, err)
	t.Cleanup(func() { _, _ = probe.Close(), count.Close() })
	return trapCounter{dataplane.Loader, probe, count}
}

func (c trapCounter) take(t *testing.T) (traps uint64) {
	testnet.Must(t, c.count.Lookup(uint32(0), &traps))
	testnet.Must(t, c.count.Put(uint32(0), uint64(0)))
	return traps
}

// The answer takes over a hundred records, so a trap on each would pass the limit.
func TestAConnectionTakesFewTraps(t *testing.T) {
	const limit = 80
	counter, pod := newTrapCounter(t), dataplane.NewUnprobedPod(t)
	counting := probes.New(testnet.BPFFS+"/counting", counter)
	defer func() { testnet.Must(t, counting.Close()) }()
	watcher, err := counting.Watch(t.Context(), probes.WatchOptions{Confined: true, Patience: testnet.Patience})
	testnet.Must(t, err)
	testnet.Must(t, watcher.Add(pod.Network.ID, pod.PID()))

	long := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		emptyRepository(w, r)
		_, _ = w.Write(bytes.Repeat([]byte("0000"), 1<<19))
	})
	servers := map[uint16]*testnet.Server{}
	for _, version := range []uint16{tls.VersionTLS13, tls.VersionTLS12} {
		servers[version] = testnet.StartNginx(t, testnet.NewHost(t), testnet.ServerOptions{TLS: version, Handler: long})
	}
	for _, c := range clients() {
		t.Run(c.name, func(t *testing.T) {
			for version, server := range servers {
				if slices.Contains(c.lacks, capture.Suite{TLS: version, Cipher: testnet.AES128}) {
					continue
				}
				c.run(t, pod, server, "none")
				traps := counter.take(t)
				if t.Logf("%s: %d traps", tls.VersionName(version), traps); traps == 0 || traps > limit {
					t.Errorf("want 1 to %d", limit)
				}
			}
		})
	}
}
