package loader

import (
	"errors"
	"net/netip"
	"os/exec"
	"slices"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

func TestFindNetworkTakesTheInterfaceWithTheDefaultRoute(t *testing.T) {
	pod := testnet.NewPod(t)
	must(t, pod.IP("link add net1 up type veth peer name net2\naddress add 10.9.9.9/24 dev net1"))
	n, err := FindNetwork(pod.Path())
	must(t, err)
	if n.Veth != pod.VethIndex || !slices.Equal(n.Addresses, []netip.Addr{pod.IPv4, pod.IPv6}) {
		t.Errorf("got %+v for %+v", n, pod)
	}
	if other, err := FindNetwork(testnet.NewPod(t).Path()); err != nil || other.ID == n.ID {
		t.Errorf("another pod gives %+v, %v", other, err)
	}
}

func TestFindNetworkRefusesByName(t *testing.T) {
	for want, commands := range map[string]string{
		"interface eth0 is macvlan":              "link add wire type veth peer name end\nlink add eth0 link wire type macvlan",
		"interface eth0 is tuntap":               "tuntap add eth0 mode tap",
		"is not in the node's network namespace": "link add eth0 up type veth peer name eth1",
	} {
		ns := testnet.Namespace{Name: "refused"}
		must(t, exec.Command("ip", "netns", "add", ns.Name).Run())
		_, err := FindNetwork(ns.Path())
		wantError(t, err, "no network interface yet")

		must(t, ns.IP("%s", commands))
		_, err = FindNetwork(ns.Path())
		if wantError(t, err, want); !errors.Is(err, ErrUnsupportedNetwork) {
			t.Errorf("%v invites another try", err)
		}
		must(t, exec.Command("ip", "netns", "delete", ns.Name).Run())
	}
	_, err := FindNetwork(testnet.Node.Path())
	wantError(t, err, "host network")
}
