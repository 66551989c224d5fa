package upgrade

import (
	"math/rand/v2"
	"testing"
	"time"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/testnet"
)

func TestEverythingWorksWithNoAgent(t *testing.T) {
	n := newNode(t)
	agent := n.startAgent(t, 1)
	agent.expect(t, "installed")
	agent.kill(t)

	l := n.startLoad(t)
	l.finish(t)
	if got := n.counters(t)["virtual_ip_allocated"]; got < 5 {
		t.Errorf("%d virtual IPs were given out", got)
	}
}

func TestUpgradesAndRollbacksUnderLoad(t *testing.T) {
	n := newNode(t)
	agent := n.startAgent(t, 1)
	agent.expect(t, "installed")
	l := n.startLoad(t)
	for round := range *rounds {
		number := 2 - round%2
		old := agent
		if round%3 == 0 {
			// As in a surging DaemonSet, the old agent is stopped only once the new one is ready.
			agent = n.startAgent(t, number)
			agent.expect(t, "waiting")
			old.kill(t)
		} else {
			old.kill(t)
			agent = n.startAgent(t, number)
		}
		agent.expect(t, "upgraded")
		l.wantRelease(t, number)
	}
	l.wantConnections(t)
	l.finish(t)
}

func TestKillsUnderLoad(t *testing.T) {
	n, random := newNode(t), rand.New(rand.NewPCG(1, 1))
	began := time.Now()
	agent := n.startAgent(t, 1)
	agent.expect(t, "installed")
	startTime := time.Since(began)
	agent.kill(t)

	l, halfWay := n.startLoad(t), 0
	for round := range *rounds {
		before := n.manifest(t)
		within := func(longest time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(longest)))) }
		// A start is mostly the verifier, so most kills are aimed at what comes after it.
		switch round % 4 {
		case 0, 2: // among the link swaps
			agent = n.startAgent(t, 2-(before.Layout-maps.LayoutVersion))
			n.awaitNewManifest(t, before)
			within(2 * time.Millisecond)
		case 1: // anywhere in a start
			agent = n.startAgent(t, 1+random.IntN(2))
			within(startTime)
		case 3: // among the Syncs
			agent = n.startAgent(t, 1+random.IntN(2))
			agent.expect(t, "upgraded", "adopted")
			within(20 * time.Millisecond)
		}
		agent.kill(t)
		if after := n.manifest(t); after.Upgrading && after != before {
			halfWay++
		}
		l.flows(t)
	}
	n.startAgent(t, 2).expect(t, "upgraded", "adopted")
	l.wantRelease(t, 2)
	l.finish(t)
	t.Logf("%d of %d kills cut an upgrade short", halfWay, *rounds)
}

func (n node) manifest(t *testing.T) maps.Manifest {
	manifest, err := maps.ReadManifest(n.PinDir)
	must(t, err)
	return manifest
}

func (n node) awaitNewManifest(t *testing.T, before maps.Manifest) {
	for began := time.Now(); n.manifest(t) == before; time.Sleep(200 * time.Microsecond) {
		if time.Since(began) > testnet.Patience {
			t.Fatal("the upgrade did not begin")
		}
	}
}

// wantRelease tells by the added field and map whose programs the traffic meets.
func (l *load) wantRelease(t *testing.T, number int) {
	t.Helper()
	state := l.open(t)
	defer func() { must(t, state.Close()) }()
	pods, err := state.Pods()
	must(t, err)
	read := func() (field, inMap uint64) {
		var record bpf.StatePodState
		must(t, state.Map(bpf.StateMapPodStates).Lookup(pods[0].ID, &record))
		if m := state.Map(addedMap); m != nil {
			must(t, m.Lookup(uint32(0), &inMap))
		}
		return record.Reserved[addedField], inMap
	}
	l.flows(t) // so that no packet is still inside an old program
	field, inMap := read()
	l.flows(t)
	if laterField, laterInMap := read(); (laterField > field) != (number == 2) || (laterInMap > inMap) != (number == 2) {
		t.Fatalf("in release %d the added field went from %d to %d, and the added map from %d to %d", number, field, laterField, inMap, laterInMap)
	}
	if size := state.Map(bpf.StateMapSecrets).MaxEntries(); int(size) != number*2*maps.MaxSecrets {
		t.Fatalf("in release %d there is room for %d secrets", number, size)
	}
}

// wantConnections finds the three long connections in the kernel.
func (l *load) wantConnections(t *testing.T) {
	state := l.open(t)
	defer func() { must(t, state.Close()) }()
	connections, err := state.Connections()
	must(t, err)
	protocols := map[string]int{}
	for _, c := range connections {
		if c.Host == l.server.Name && c.Remote.Addr() == l.server.Addrs[0] && c.Remote.Port() == 443 && c.TLS == "1.3" && c.Stage == "data" && c.Swaps > 0 {
			protocols[c.Protocol]++
		}
	}
	if protocols["HTTP/1"] != 2 || protocols["HTTP/2"] != 1 {
		t.Errorf("the connections are %+v", connections)
	}
}

func BenchmarkStartWith250Pods(b *testing.B) {
	pods := make([]*testnet.Pod, 250)
	for i := range pods {
		pods[i] = testnet.NewPod(b)
	}
	s := newSetup(b, "api.example.test", pods...)
	start := func(b *testing.B, release int, want loader.Outcome) {
		s.Release = release
		l, _, err := s.start(nil)
		if must(b, err); l.Outcome() != want {
			b.Fatalf("the start %s the data plane", l.Outcome())
		}
		must(b, l.Close())
	}
	start(b, 1, loader.Installed)
	b.Run("adopt", func(b *testing.B) {
		for b.Loop() {
			start(b, 1, loader.Adopted)
		}
	})
	b.Run("upgrade", func(b *testing.B) {
		for b.Loop() {
			start(b, 3-s.Release, loader.Upgraded)
		}
	})
}
