package names

import (
	"errors"
	"net"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/miekg/dns"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/test/testnet"
)

func TestIdleMemory(t *testing.T) {
	shared, err := bpf.LoadState()
	must(t, err)
	own, err := bpf.LoadNames()
	must(t, err)
	var total uint64
	for name, spec := range own.Maps {
		if spec.Pinning == ebpf.PinByName && shared.Maps[name] != nil {
			continue
		}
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
	expectEqual(t, "facts", len(n.keys(bpf.NamesMapDnsFacts)), 0)
}

// BenchmarkPrograms reports the kernel's own timing of each program.
func BenchmarkPrograms(b *testing.B) {
	p := newNode(b).newPod(rules)
	r := p.toResolver(testnet.IPv4)
	bound := response(b, api, dns.TypeA, api+". CNAME a.cdn.test.", "a.cdn.test. A 203.0.113.1", "a.cdn.test. A 203.0.113.2")
	other := responseWith(b, "other.shop.svc.cluster.local", one...)
	tls := route{r.from, withPort(r.to, 443)}
	for _, c := range []struct {
		about   string
		out, in []byte
		repeat  int // within one run, for frames that change no state
	}{
		{"TCP", tls.tcp(ack, 1, 1, make([]byte, 1400)), tls.back().tcp(ack, 1, 1, make([]byte, 1400)), 1000},
		{"other name", r.udp(pack(b, queryFor(other))), r.back().udp(pack(b, other)), 1000},
		{"bound name", r.udp(pack(b, queryFor(bound))), r.back().udp(pack(b, bound)), 1},
	} {
		b.Run(c.about, func(b *testing.B) {
			var spent [2]time.Duration
			must(b, p.Do(func() error {
				for b.Loop() {
					for i, program := range []string{bpf.NamesProgDnsEgress, bpf.NamesProgDnsIngress} {
						_, each, err := p.node.loader.Program(program).Benchmark([][]byte{c.out, c.in}[i], c.repeat, nil)
						if err != nil {
							return err
						}
						spent[i] += each
					}
				}
				return nil
			}))
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(spent[0])/float64(b.N), "ns/egress")
			b.ReportMetric(float64(spent[1])/float64(b.N), "ns/ingress")
		})
	}
}
