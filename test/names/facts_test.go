package names

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os/exec"
	"testing"
	"time"

	"github.com/miekg/dns"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/testnet"
)

// eachFact lets visit read and change the facts of the pod's addresses, or those of its queries.
func (p *pod) eachFact(t testing.TB, queries bool, visit func(fact *bpf.NamesFact)) {
	var (
		key  struct{ Pod, Page uint64 }
		page [bpf.NamesFactLimitFACTS_PER_PAGE]bpf.NamesFact
	)
	facts := p.node.state.Map(bpf.NamesMapDnsFacts)
	each := facts.Iterate()
	for each.Next(&key, &page) {
		if maps.PodID(key.Pod) != p.id || queries != (key.Page >= uint64(bpf.NamesFactLimitADDRESS_PAGES)) {
			continue
		}
		before := page
		for i := range page {
			if page[i].Fingerprint != 0 {
				visit(&page[i])
			}
		}
		if page != before {
			must(t, facts.Put(key, page))
		}
	}
	must(t, each.Err())
}

func (p *pod) addressFacts(t testing.TB) (count int) {
	p.eachFact(t, false, func(*bpf.NamesFact) { count++ })
	return count
}

// expectFacts checks that the pod has learned these distinct addresses for the name, and nothing else.
func (p *pod) expectFacts(t testing.TB, name string, addrs []netip.Addr) {
	t.Helper()
	p.expectLearned(t, name, addrs...)
	// An address is one fact alone, and one with its name.
	if got := p.addressFacts(t); got != 2*len(addrs) {
		t.Errorf("the pod has %d facts, want those of %v", got, addrs)
	}
}

// ageQueries makes the pod's open queries older.
func (p *pod) ageQueries(t testing.TB, by time.Duration) {
	p.eachFact(t, true, func(fact *bpf.NamesFact) { fact.Used -= uint64(by) })
}

// Programs of two releases share the maps, so this pins what goes into a fingerprint too.
func TestFingerprintsAreSipHashUnderTheNodesOwnKey(t *testing.T) {
	var keys [2][2]uint64
	for i := range keys {
		n := newNode(t)
		p := n.newPod(rules)
		p.resolve(t, api, one...)
		var settings bpf.NamesDnsSettings
		must(t, n.state.Map(bpf.NamesMapDnsConfig).Lookup(uint32(0), &settings))
		keys[i] = settings.FingerprintKey

		var name [256]byte
		copy(name[:], api)
		const kindHost = 1
		host := siphash(t, keys[i], [4]uint64{kindHost, siphash(t, keys[i], name), uint64(dns.TypeA), 0})
		expectEqual(t, "the host's key", n.keys(bpf.NamesMapPodHosts), [][]byte{littleEndian(t, [2]uint64{uint64(p.id), host})})
	}
	if keys[0] == keys[1] {
		t.Error("two installations have one key")
	}
}

func littleEndian(t testing.TB, data any) []byte {
	encoded, err := binary.Append(nil, binary.LittleEndian, data)
	must(t, err)
	return encoded
}

func siphash(t testing.TB, key [2]uint64, message any) uint64 {
	cmd := exec.Command("openssl", "mac", "-binary", "-macopt", "size:8", "-macopt", fmt.Sprintf("hexkey:%x", littleEndian(t, key)), "SIPHASH")
	cmd.Stdin = bytes.NewReader(littleEndian(t, message))
	return binary.LittleEndian.Uint64([]byte(testnet.Output(t, cmd)))
}
