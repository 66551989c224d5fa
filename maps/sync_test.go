package maps

import (
	"errors"
	"slices"
	"testing"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps/internal/fixture"
	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/testnet"
)

func TestSyncMakesTheKernelDecideAsDesired(t *testing.T) {
	w, s := newWorld(1), smallState(t)
	var d Desired
	for round := range 150 {
		d = w.next(t, d)
		testnet.Must(t, s.Sync(d))
		w.check(t, s, d)
		if round%3 == 0 {
			s = restarted(s)
		}
		if writes := countWrites(t, s, d); writes != 0 {
			t.Fatalf("a Sync that changes nothing made %d writes", writes)
		}
	}
	testnet.Must(t, s.Sync(Desired{}))
	w.check(t, s, Desired{})
}

// podView is what a pod's connections may have cached, and the generation that guards it.
func podView(t testing.TB, s *State, w *world, pod PodID) (view string, generation uint64) {
	var record bpf.StatePod
	_ = s.Map("pods").Lookup(pod, &record) // no pod, generation 0
	for _, placeholder := range w.placeholders {
		view += swapFor(t, s, pod, placeholder) + "|"
	}
	return view, record.Generation
}

func TestSyncKilledAtEachWrite(t *testing.T) {
	w, s := newWorld(2), smallState(t)
	killed := errors.New("killed")
	var before Desired
	for range 6 {
		before = w.next(t, before)
		after := w.next(t, before)
		for allowed, finished := 0, false; !finished; allowed++ {
			testnet.Must(t, s.Sync(before))
			var views [worldPods + 1]string
			var generations [worldPods + 1]uint64
			for _, pod := range before.Pods {
				views[pod.ID], generations[pod.ID] = podView(t, s, w, pod.ID)
			}
			writes := 0
			s.beforeWrite = func() error {
				if writes++; writes > allowed {
					return killed
				}
				return nil
			}
			finished = !errors.Is(s.Sync(after), killed)
			checkHalfWay(t, s, w, before, after)

			s = restarted(s)
			testnet.Must(t, s.Sync(after))
			w.check(t, s, after)
			for _, pod := range after.Pods {
				view, generation := podView(t, s, w, pod.ID)
				if views[pod.ID] != "" && view != views[pod.ID] && generation == generations[pod.ID] {
					t.Fatalf("killed at write %d, %s changed its bindings and kept its generation", allowed, pod.Name)
				}
			}
		}
	}
}

// checkHalfWay wants each swap to be the old one or the new, and no host to be lost that both allow.
func checkHalfWay(t *testing.T, s *State, w *world, before, after Desired) {
	t.Helper()
	for id := range PodID(worldPods + 1) {
		for _, placeholder := range w.placeholders {
			if got := swapFor(t, s, id, placeholder); got != wantedSwap(before, id, placeholder) && got != wantedSwap(after, id, placeholder) {
				t.Fatalf("pod %d swaps for %q, which is neither the old nor the new", id, got)
			}
		}
	}
	for _, pod := range after.Pods {
		i := slices.IndexFunc(before.Pods, func(p Pod) bool { return p.ID == pod.ID })
		for _, host := range worldHosts {
			if i < 0 {
				continue
			}
			if both := wantedPlaces(before, before.Pods[i], host) & wantedPlaces(after, pod, host); placesFor(s, pod.ID, host)&both != both {
				t.Fatalf("%s has lost a place for %s", pod.Name, host)
			}
		}
	}
}

func TestSyncLeavesAloneWhatTheProgramsCounted(t *testing.T) {
	s, policy := smallState(t), policyOf(t, "a.test", "", "")
	d := Desired{Pods: []Pod{podOf(1, "a", "b")}, Secrets: []Secret{secretOf(fixture.Seeded(1), "a", 20, policy), secretOf(fixture.Seeded(2), "b", 20, policy)}}
	testnet.Must(t, s.Sync(d))
	testnet.Must(t, scan(s, "bindings", func(key *bpf.StateBindingKey, b *bpf.StateBinding) {
		testnet.Must(t, s.Map("bindings").Put(key, bpf.StateBinding{Secret: b.Secret, Swaps: 7}))
	}))
	testnet.Must(t, s.Map("pod_states").Put(uint64(1), bpf.StatePodState{Connections: 3}))

	d.Secrets[1].Value = secrets.NewValue([]byte("rotated-rotated-0123"))
	testnet.Must(t, restarted(s).Sync(d))
	pods, err := s.Pods()
	testnet.Must(t, err)
	if got := pods[0]; got.Connections != 3 || !slices.Equal(got.Bindings, []Binding{{Secret: "a", Swaps: 7}, {Secret: "b"}}) {
		t.Errorf("after rotating b the pod is %+v", got)
	}
}

func TestSyncLeavesAloneTheFieldsOfALaterRelease(t *testing.T) {
	s, d := smallState(t), crowd(t, 2, 2)
	testnet.Must(t, s.Sync(d))
	testnet.Must(t, scan(s, "secrets", func(id *uint64, record *bpf.StateSecret) {
		record.Reserved[0] = 1
		testnet.Must(t, s.Map("secrets").Put(id, record))
	}))
	testnet.Must(t, scan(s, "pods", func(id *uint64, record *bpf.StatePod) {
		record.Reserved[0] = 1
		testnet.Must(t, s.Map("pods").Put(id, record))
	}))
	if writes := countWrites(t, restarted(s), d); writes != 0 {
		t.Errorf("a rollback made %d writes", writes)
	}
}

func TestSyncLeavesOutThePrefixAndTheNewline(t *testing.T) {
	s, policy := smallState(t), policyOf(t, "a.test", "", "")
	policy.KeepPrefix = "sk_"
	secret := Secret{Name: "a", Placeholder: "sk_BCDEFGHIJK\n", Value: secrets.NewValue([]byte("sk_0123456789\r\n")), Policy: policy}
	testnet.Must(t, s.Sync(Desired{Pods: []Pod{podOf(1, "a")}, Secrets: []Secret{secret}}))
	if got := swapFor(t, s, 1, "BCDEFGHIJK"); got != "01234567891 [] 129" {
		t.Errorf("the letters are swapped for %q", got)
	}
}

func TestSyncSeesAPolicyThatIsChangedInPlace(t *testing.T) {
	s := smallState(t)
	d := Desired{Pods: []Pod{podOf(1, "a")}, Secrets: []Secret{secretOf(fixture.Seeded(1), "a", 20, policyOf(t, "a.test", "", ""))}}
	testnet.Must(t, s.Sync(d))
	d.Secrets[0].Policy.Hosts[0] = policyOf(t, "b.test", "", "").Hosts[0]
	testnet.Must(t, s.Sync(d))
	newWorld(0).check(t, s, d)
}

func TestResyncRepairsWhatOthersDid(t *testing.T) {
	w, s := newWorld(3), smallState(t)
	d := w.next(t, Desired{})
	testnet.Must(t, s.Sync(d))
	testnet.Must(t, scan(s, "values", func(key *bpf.StateValueKey, _ *bpf.StateValueChunk) { testnet.Must(t, s.Map("values").Delete(key)) }))
	testnet.Must(t, s.Map("veths").Put(uint32(9), uint64(9)))
	testnet.Must(t, s.Resync(d))
	w.check(t, s, d)
}

func TestAPodThatLeavesTakesItsEntriesOfEveryMap(t *testing.T) {
	names, err := podMaps()
	testnet.Must(t, err)
	if !slices.Contains(names, "keys") {
		t.Fatalf("the maps by pod are %v", names)
	}
	for _, restart := range []bool{false, true} {
		s := smallState(t)
		testnet.Must(t, s.Sync(Desired{Pods: []Pod{podOf(1), podOf(2)}}))
		keyOf := func(name string, pod uint64) []byte {
			return append(bytesOf(&pod), make([]byte, s.Map(name).KeySize()-8)...)
		}
		for _, name := range names {
			for pod := range uint64(3) {
				testnet.Must(t, s.Map(name).Put(keyOf(name, pod), make([]byte, s.Map(name).ValueSize())))
			}
		}
		if restart {
			// As a Sync leaves it that was killed just before the purge.
			testnet.Must(t, s.Map("pod_states").Delete(uint64(2)))
			s = restarted(s)
		}
		testnet.Must(t, s.Sync(Desired{Pods: []Pod{podOf(1)}}))
		for _, name := range names {
			for pod := range uint64(3) {
				value, err := s.Map(name).LookupBytes(keyOf(name, pod))
				if testnet.Must(t, err); (value == nil) != (pod == 2) {
					t.Errorf("map %s has an entry of pod %d: %v", name, pod, value != nil)
				}
			}
		}
	}
}

// The kernel stays with the pod that it last found behind an interface, if that one's record agrees.
func TestAReusedInterfaceNeverHasTwoPods(t *testing.T) {
	s, former, next := smallState(t), podOf(1), podOf(2)
	next.Veth = former.Veth
	testnet.Must(t, s.Sync(Desired{Pods: []Pod{former}}))

	checked := 0
	s.beforeWrite = func() error {
		var id PodID
		var record bpf.StatePod
		testnet.Must(t, s.Map("veths").Lookup(uint32(next.Veth), &id))
		if id == next.ID && s.Map("pods").Lookup(former.ID, &record) == nil {
			if checked++; int(record.Veth) == next.Veth {
				t.Error("the former pod's record still claims the interface")
			}
		}
		return nil
	}
	testnet.Must(t, s.Sync(Desired{Pods: []Pod{next}}))
	if checked == 0 {
		t.Error("the former pod was gone before the interface was given away, so nothing was checked")
	}
}
