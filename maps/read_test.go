package maps

import (
	"encoding/json"
	"net/netip"
	"testing"
	"time"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps/internal/fixture"
	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/testnet"
)

func wantJSON(t *testing.T, got any, want string) {
	t.Helper()
	text, err := json.Marshal(got)
	if testnet.Must(t, err); string(text) != want {
		t.Errorf("got  %s\nwant %s", text, want)
	}
}

func TestReadsShowWhatWasSynced(t *testing.T) {
	s, pod := smallState(t), podOf(7, "shop/stripe/key")
	pod.UID, pod.NoVirtualIP = "u-1", true
	pod.Addresses = []netip.Addr{netip.MustParseAddr("10.0.0.7"), netip.MustParseAddr("fd00::7")}
	policy := policyOf(t, "a.test, *.b.test, 10.0.0.0/8, fd00::1, *", "8443,443", "url,header:X-Key")
	policy.KeepPrefix = "sk_"
	secret := Secret{Name: pod.Secrets[0], Placeholder: "sk_BCDEFGHIJK", Value: secrets.NewValue([]byte("sk_0123456789")), Policy: policy}
	testnet.Must(t, s.Sync(Desired{Pods: []Pod{pod}, Secrets: []Secret{secret, secretOf(fixture.Seeded(1), "unbound", 8, secrets.Policy{})}}))

	pods, err := s.Pods()
	testnet.Must(t, err)
	wantJSON(t, pods, `[{"id":7,"veth":107,"addresses":["10.0.0.7","fd00::7"],"name":"pod7","uid":"u-1","noVirtualIP":true,`+
		`"bindings":[{"secret":"shop/stripe/key","swaps":0}],"connections":0,"counts":{}}]`)
	secrets, err := s.Secrets()
	testnet.Must(t, err)
	wantJSON(t, secrets, `[{"name":"shop/stripe/key","length":13,"tag":"BCDEFGHI","hosts":["a.test","*.b.test","10.0.0.0/8","fd00::1","*"],`+
		`"ports":[443,8443],"in":"header:x-key,url","mask":"start","pods":["pod7"],"swaps":0}]`)
}

func TestReadsShowWhatWasCounted(t *testing.T) {
	s := smallState(t)
	testnet.Must(t, s.Sync(Desired{Pods: []Pod{podOf(1)}}))
	const wrongPort = Reason(bpf.StateReasonREASON_WRONG_PORT)
	var state bpf.StatePodState
	before := time.Now()
	state.Counts[wrongPort], state.LastCounted[wrongPort] = 3, uint64(sinceBoot())
	state.LastRefusal = bpf.StateEvent{Time: uint64(sinceBoot()), Pod: 1, Reason: uint32(wrongPort), Port: 8443}
	state.LastRefusal.Addr.Bytes = netip.MustParseAddr("192.0.2.1").As16()
	copy(state.LastRefusal.Host.Text[:], "a.test")
	testnet.Must(t, s.Map("pod_states").Put(uint64(1), state))
	testnet.Must(t, s.Map("counters").Put(uint32(127), []uint64{5}))

	pods, err := s.Pods()
	testnet.Must(t, err)
	if count := pods[0].Counts[wrongPort]; count.Count != 3 || count.Last.Sub(before).Abs() > time.Minute {
		t.Errorf("at %v the count is %v", before, count)
	}
	pods[0].LastRefusal.Time = time.Time{}
	wantJSON(t, pods[0].LastRefusal,
		`{"time":"0001-01-01T00:00:00Z","reason":"wrong_port","podID":1,"pod":"pod1","host":"a.test","address":"192.0.2.1","port":8443}`)

	counters, err := s.Counters()
	testnet.Must(t, err)
	text, err := json.Marshal(counters)
	testnet.Must(t, err)
	var again map[Reason]uint64
	testnet.Must(t, json.Unmarshal(text, &again))
	if len(again) != len(Reasons())+1 || again[127] != 5 {
		t.Errorf("with a reason of a later release the counters are %s", text)
	}
}
