package names

import (
	"errors"
	"net"
	"net/netip"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/test/testnet"
)

func TestIdleMemory(t *testing.T) {
	packets, err := packetPrograms()
	must(t, err)
	var total uint64
	for _, name := range append(learnedMaps, bpf.NamesMapDnsServers, bpf.NamesMapExchanges) {
		spec := packets.Maps[name].Copy()
		spec.Pinning = ebpf.PinNone
		m, err := ebpf.NewMap(spec)
		must(t, err)
		info, err := m.Info()
		must(t, errors.Join(err, m.Close()))
		size, _ := info.Memlock()
		total += size
	}
	t.Logf("the maps take %d KiB", total>>10)
	if total == 0 || total > 5<<20 {
		t.Error("want some, and at most 5 MiB")
	}
}

func TestOtherTrafficLeavesNoTrace(t *testing.T) {
	n := newNode(t)
	p, server := n.newPod(rules).attach(), newServer(t, testnet.IPv4)
	serve(t, "other.test", server)
	conn := p.Dial(t, "tcp", "other.test:7000")
	expectEqual(t, "the peer", conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap(), server)

	var state bpf.StatePodState
	must(t, n.state.Map(bpf.NamesMapPodStates).Lookup(p.id, &state))
	expectEqual(t, "the counters", state.Counts, bpf.StatePodState{}.Counts)
	expectEqual(t, "entries", len(n.keys(bpf.NamesMapDnsFacts))+len(n.keys(bpf.NamesMapDnsSent)), 0)
}

// BenchmarkLookup reports the kernel's own timing of a query and its answer.
func BenchmarkLookup(b *testing.B) {
	p := newNode(b).newPod(rules)
	r := p.toResolver(testnet.IPv4)
	for about, m := range map[string]*dns.Msg{
		"other name": responseWith(b, "other.shop.svc.cluster.local", one...),
		"bound name": response(b, api, dns.TypeA, api+". CNAME a.cdn.test.", "a.cdn.test. A 203.0.113.1", "a.cdn.test. A 203.0.113.2"),
	} {
		b.Run(about, func(b *testing.B) {
			query, answer := r.udp(pack(b, queryFor(m))), r.back().udp(pack(b, m))
			counting, err := ebpf.EnableStats(unix.BPF_STATS_RUN_TIME)
			must(b, err)
			defer func() { must(b, counting.Close()) }()
			spent := func(program string) float64 {
				stats, err := p.node.loader.Program(program).Stats()
				must(b, err)
				return float64(stats.Runtime)
			}
			sending, receiving := spent(bpf.PatchProgPatch), spent(bpf.PatchProgReplies)
			for b.Loop() {
				p.send(b, query)
				p.receive(b, answer)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric((spent(bpf.PatchProgPatch)-sending)/float64(b.N), "ns/query")
			b.ReportMetric((spent(bpf.PatchProgReplies)-receiving)/float64(b.N), "ns/answer")
		})
	}
}

// BenchmarkFence runs the program that sees each packet that a pod sends, on a segment of a connection
// that is not followed. The time includes the kernel's loop around it.
func BenchmarkFence(b *testing.B) {
	p := newNode(b).newPod(rules)
	frame := route{netip.AddrPortFrom(p.IPv4, 40000), netip.AddrPortFrom(one[0], 443)}.tcp(ack, 1, 1, make([]byte, 100))
	const ifindexWord = 10 // of struct __sk_buff
	options := ebpf.RunOptions{Data: frame, Context: [...]uint32{ifindexWord: uint32(p.VethIndex)}, Repeat: uint32(b.N)}
	b.ResetTimer()
	_, err := p.node.loader.Program(bpf.PatchProgFenceOut).Run(&options)
	must(b, err)
}
