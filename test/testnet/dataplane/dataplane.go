// Package dataplane installs Kloak on the node of package testnet, and binds secrets to its pods.
// Tests share the one installation, as pods on a real node do:
//
//	func TestMain(m *testing.M) { testnet.Main(m, dataplane.Install) }
//
//	func TestSwap(t *testing.T) {
//		server := testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{})
//		secret := dataplane.NewSecret(t, dataplane.Spec{Hosts: server.Name})
//		pod := dataplane.NewPod(t, secret)
//		pod.Run(t, "curl", "-H", "X-Api-Key: "+secret.Placeholder, server.URL("/"))
//		if server.Only(t).Header.Get("X-Api-Key") != secret.Value { ... }
//	}
package dataplane

import (
	"context"
	"log/slog"
	"math"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/testnet"
)

// Loader holds the installation, which is pinned in the node's own [loader.DefaultPinDir].
var Loader *loader.Loader

var (
	desiredMu sync.Mutex
	pods      = map[*Pod]bool{}
	proxies   []maps.Proxy
	trusted   = slices.Clone(testnet.DNS.Addrs)
)

// Install loads the data plane. Give it to [testnet.Main].
func Install() (err error) {
	if Loader, err = loader.Install(loader.Options{PinDir: loader.DefaultPinDir}); err != nil {
		return err
	}
	return change(func() {})
}

var startWatcher = sync.OnceValues(func() (*loader.Watcher, error) {
	// The test process is in no pod, but its threads go there to shake hands.
	const noPod = math.MaxUint64
	if err := Loader.Probes().AttachFile(noPod, testnet.Self); err != nil {
		return nil, err
	}
	// Pods run the machine's own files, so their probes are for one process each.
	return Loader.Probes().Watch(context.Background(), loader.WatchOptions{Confined: true, Patience: testnet.Patience, Log: slog.Default()})
})

// Trust adds a DNS server to the trusted ones, until the test ends.
func Trust(t testing.TB, server netip.Addr) {
	t.Helper()
	testnet.Must(t, change(func() { trusted = append(trusted, server) }))
	t.Cleanup(func() {
		testnet.Must(t, change(func() { trusted = slices.DeleteFunc(trusted, func(addr netip.Addr) bool { return addr == server }) }))
	})
}

// TrustProxy adds a proxy, written as for --trusted-proxies, until the test ends.
func TrustProxy(t testing.TB, text string) {
	t.Helper()
	proxy, err := maps.ParseProxy(text)
	testnet.Must(t, err)
	testnet.Must(t, change(func() { proxies = append(proxies, proxy) }))
	t.Cleanup(func() {
		testnet.Must(t, change(func() { proxies = slices.DeleteFunc(proxies, func(p maps.Proxy) bool { return p == proxy }) }))
	})
}

// change alters pods or secrets, and syncs them.
func change(alter func()) error {
	desiredMu.Lock()
	defer desiredMu.Unlock()
	alter()

	desired := maps.Desired{DNS: maps.DNSConfig{Trusted: trusted, Retention: time.Hour}, Proxies: proxies}
	listed := map[*Secret]bool{}
	for pod := range pods {
		entry := maps.Pod{Network: pod.Network, Name: "test/" + pod.Name, NoVirtualIP: pod.noVirtualIP}
		for _, secret := range pod.secrets {
			entry.Secrets = append(entry.Secrets, secret.desired.Name)
			if !listed[secret] {
				listed[secret] = true
				desired.Secrets = append(desired.Secrets, secret.desired)
			}
		}
		desired.Pods = append(desired.Pods, entry)
	}
	return Loader.State().Sync(desired)
}
