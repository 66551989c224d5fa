package dataplane

import (
	"errors"
	"testing"

	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/testnet"
)

// Pod is a pod with the data plane attached.
type Pod struct {
	*testnet.Pod
	Network maps.Network

	secrets     []*Secret
	noVirtualIP bool
}

// NewPod makes a pod that is bound to secrets, with probes on whatever it runs. If the test fails,
// it logs the pod's counters.
func NewPod(t testing.TB, secrets ...*Secret) *Pod {
	t.Helper()
	return Attach(t, testnet.NewPod(t), secrets...)
}

// Attach is NewPod for a pod whose network the test has prepared.
func Attach(t testing.TB, pod *testnet.Pod, secrets ...*Secret) *Pod {
	t.Helper()
	watcher, err := startWatcher()
	testnet.Must(t, err)
	p := attachUnprobed(t, pod, secrets)
	testnet.Must(t, watcher.Add(p.Network.ID, p.PID()))
	return p
}

// NewUnprobedPod is NewPod for tests that attach probes themselves.
func NewUnprobedPod(t testing.TB, secrets ...*Secret) *Pod {
	t.Helper()
	return attachUnprobed(t, testnet.NewPod(t), secrets)
}

func attachUnprobed(t testing.TB, pod *testnet.Pod, secrets []*Secret) *Pod {
	t.Helper()
	p := &Pod{Pod: pod, secrets: secrets}
	var err error
	p.Network, err = loader.FindNetwork(p.Path())
	testnet.Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s counted %v", p.Name, p.Counts(t))
		}
		err := errors.Join(Loader.Probes().Release(p.Network.ID), Loader.DetachPod(p.Network.ID), change(func() { delete(pods, p) }))
		if err != nil {
			t.Errorf("release %s: %v", p.Name, err)
		}
	})
	testnet.Must(t, change(func() { pods[p] = true }))
	testnet.Must(t, Loader.AttachPod(p.Network, p.Path(), p.Cgroup))
	return p
}

// Bind replaces the pod's secrets.
func (p *Pod) Bind(t testing.TB, secrets ...*Secret) {
	t.Helper()
	testnet.Must(t, change(func() { p.secrets = secrets }))
}

// RefuseVirtualIPs has the pod's DNS answers learned but not rewritten.
func (p *Pod) RefuseVirtualIPs(t testing.TB) {
	t.Helper()
	testnet.Must(t, change(func() { p.noVirtualIP = true }))
}

// Info is what the kernel knows of the pod.
func (p *Pod) Info(t testing.TB) maps.PodInfo {
	t.Helper()
	desiredMu.Lock()
	defer desiredMu.Unlock()
	infos, err := Loader.State().Pods()
	testnet.Must(t, err)
	for _, info := range infos {
		if info.ID == p.Network.ID {
			return info
		}
	}
	t.Fatalf("the kernel does not know %s", p.Name)
	return maps.PodInfo{}
}

// Counts gives the pod's counters that are above zero, by reason.
func (p *Pod) Counts(t testing.TB) map[string]uint64 {
	t.Helper()
	counts := map[string]uint64{}
	for reason, count := range p.Info(t).Counts {
		counts[reason.String()] = count.Count
	}
	return counts
}

// Count gives the pod's counter for a reason such as "wrong_host".
func (p *Pod) Count(t testing.TB, reason string) uint64 {
	t.Helper()
	testnet.Must(t, new(maps.Reason).UnmarshalText([]byte(reason)))
	return p.Counts(t)[reason]
}

// WantCounted fails the test for each reason that the pod has not counted.
func (p *Pod) WantCounted(t testing.TB, reasons ...string) {
	t.Helper()
	for _, reason := range reasons {
		if p.Count(t, reason) == 0 {
			t.Errorf("%s was not counted", reason)
		}
	}
}
