package loader

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"sync/atomic"
	"testing"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/testnet"
)

func TestBuiltInObjectsServeAPodWithNoProcessBehindThem(t *testing.T) {
	must(t, Check())
	pinDir, host := newPinDir(t), testnet.NewHost(t)
	l := mustInstall(t, Options{PinDir: pinDir})
	pod, network := attachNewPod(t, l)

	secret := maps.Secret{Name: "key", Value: secrets.NewValue([]byte("sk_test_0123456789"))}
	var err error
	secret.Policy.Hosts, err = secrets.ParseHosts(host.Name)
	must(t, err)
	secret.Placeholder, err = secrets.NewPlaceholder(secret.Value, secret.Policy)
	must(t, err)
	must(t, l.State().Sync(maps.Desired{
		Pods:    []maps.Pod{{Network: network, Name: "shop", Secrets: []string{"key"}}},
		Secrets: []maps.Secret{secret},
		DNS:     maps.DNSConfig{Trusted: testnet.DNS.Addrs},
	}))
	must(t, l.Close())

	resolve := func() netip.Addr {
		addrs, err := pod.Dialer().Resolver.LookupNetIP(t.Context(), "ip4", host.Name)
		must(t, err)
		return addrs[0].Unmap()
	}
	if got := resolve(); !maps.DefaultVirtualIPRanges[0].Contains(got) {
		t.Errorf("with the loader closed the host resolves to %s, want a virtual IP", got)
	}

	unallocated := netip.AddrPortFrom(resolve().Next(), 443)
	wantEvent(t, pinDir, fmt.Sprint("virtual_ip_unknown shop ", unallocated), func() {
		if _, err := pod.Dialer().Dial("tcp", unallocated.String()); err == nil {
			t.Fatal("a virtual IP that stands for no host took a connection")
		}
	})

	l = mustInstall(t, Options{PinDir: pinDir})
	if l.Outcome() != Adopted {
		t.Errorf("the second start %s the data plane, want it adopted", l.Outcome())
	}
	must(t, l.Uninstall())
	if got := resolve(); got != host.Addrs[0] {
		t.Errorf("after uninstalling the host resolves to %s, want %s", got, host.Addrs[0])
	}
	if _, err := os.Stat(pinDir); !os.IsNotExist(err) {
		t.Errorf("the pin directory is still there: %v", err)
	}
}

// wantEvent watches as kloakctl does, with no lock and no loader.
func wantEvent(t *testing.T, pinDir string, want string, provoke func()) {
	state, err := maps.Open(pinDir)
	must(t, err)
	defer drop(state)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var seen atomic.Bool
	ended := make(chan error, 1)
	go func() {
		ended <- state.Watch(ctx, func(e maps.Event) {
			if fmt.Sprintf("%s %s %s:%d", e.Reason, e.PodName, e.Addr, e.Port) == want {
				seen.Store(true)
			}
		})
	}()
	testnet.Eventually(t, "the event "+want, func() bool { provoke(); return seen.Load() })
	cancel()
	must(t, <-ended)
}
