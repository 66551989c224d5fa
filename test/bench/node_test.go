//go:build bench

package bench

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/audit"
	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/testnet"
)

// node is one installation. Package dataplane has a single one, and `scale` compares two.
type node struct {
	*loader.Loader
	pinDir   string
	build    *loader.Build
	programs []string
	record   *audit.Record
	desired  maps.Desired
}

// shared serves one part after another, and is empty between them.
var shared *node

// install makes an installation that goes with the benchmark's own bpffs.
func install(t *testing.T, name string) *node {
	t.Helper()
	build, err := loader.BuiltIn()
	testnet.Must(t, err)
	return installBuild(t, name, build)
}

func installBuild(t *testing.T, name string, build *loader.Build) *node {
	t.Helper()
	n := &node{pinDir: filepath.Join(testnet.BPFFS, name), build: build, programs: addTimers(build)}
	n.desired.DNS = maps.DNSConfig{Trusted: testnet.DNS.Addrs, Retention: time.Hour}
	var err error
	n.Loader, err = loader.Install(loader.Options{PinDir: n.pinDir, Build: build})
	testnet.Must(t, err)
	testnet.Must(t, n.State().Sync(n.desired))
	n.startRecord(t)
	return n
}

// startRecord writes the audit record to a file, as an agent does.
func (n *node) startRecord(t *testing.T) {
	t.Helper()
	file, err := os.CreateTemp(testnet.Dir, "audit")
	testnet.Must(t, err)
	n.record, err = audit.Start(n.State(), audit.Options{
		Output: file, Warn: func(err error) { slog.Error("the audit record failed", "error", err) },
	})
	testnet.Must(t, err)
}

// newSecret declares a value for a host, with one rule.
func newSecret(t *testing.T, name, text, host, in string) maps.Secret {
	t.Helper()
	hosts, hostsErr := secrets.ParseHosts(host)
	places, placesErr := secrets.ParsePlaces(in)
	allow, allowErr := secrets.ParseAllow(allowRule)
	secret := maps.Secret{Name: "bench/" + name + "/key", Value: secrets.NewValue([]byte(text)), Policy: secrets.Policy{Hosts: hosts, In: places, Allow: allow}}
	var err error
	secret.Placeholder, err = secrets.NewPlaceholder(secret.Value, secret.Policy)
	testnet.Must(t, errors.Join(hostsErr, placesErr, allowErr, err))
	return secret
}

// want adds a pod and its secrets to the desired state.
func (n *node) want(network maps.Network, name string, secrets ...maps.Secret) {
	entry := maps.Pod{Network: network, Name: "bench/" + name}
	for _, secret := range secrets {
		entry.Secrets = append(entry.Secrets, secret.Name)
	}
	n.desired.Pods, n.desired.Secrets = append(n.desired.Pods, entry), append(n.desired.Secrets, secrets...)
}

// newPod makes a pod that is bound to a secret, and is watched for what it runs as an agent's are.
func (n *node) newPod(t *testing.T, secret maps.Secret) *testnet.Pod {
	t.Helper()
	pod := testnet.NewPod(t)
	network, err := loader.FindNetwork(pod.Path())
	testnet.Must(t, err)
	n.want(network, pod.Name, secret)
	t.Cleanup(func() {
		if t.Failed() {
			counters, err := n.State().Counters()
			t.Log("the node counted", counters, err)
		}
		n.desired.Pods = slices.DeleteFunc(n.desired.Pods, func(p maps.Pod) bool { return p.ID == network.ID })
		n.desired.Secrets = slices.DeleteFunc(n.desired.Secrets, func(s maps.Secret) bool { return s.Name == secret.Name })
		testnet.Must(t, errors.Join(n.Probes().Release(network.ID), n.DetachPod(network.ID), n.State().Sync(n.desired)))
	})
	testnet.Must(t, errors.Join(n.State().Sync(n.desired), n.AttachPod(network, pod.Path(), pod.Cgroup)))

	watcher, err := n.Probes().Watch(t.Context(), loader.WatchOptions{Confined: true, Patience: testnet.Patience, Log: slog.Default()})
	testnet.Must(t, err)
	t.Cleanup(func() { _ = watcher.Close() })
	testnet.Must(t, watcher.Add(network.ID, pod.PID()))
	return pod
}
