package loader

import (
	"net/netip"
	"os"
	"testing"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/testnet"
)

func TestBuiltInObjectsServeAPodWithNoProcessBehindThem(t *testing.T) {
	must(t, Check())
	pinDir, host := newPinDir(t), testnet.NewHost(t)
	l := mustInstall(t, Options{PinDir: pinDir})
	pod, network := attachNewPod(t, l)

	secret := maps.Secret{Name: "key", Value: maps.NewValue([]byte("sk_test_0123456789"))}
	var err error
	secret.Policy.Hosts, err = maps.ParseHosts(host.Name)
	must(t, err)
	secret.Placeholder, err = maps.NewPlaceholder(secret.Value, secret.Policy)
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
