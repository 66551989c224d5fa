package testnet

import (
	"fmt"
	"net/netip"
	"sync/atomic"
	"testing"
)

// Host is a name that the resolver knows, and its addresses among the servers.
type Host struct {
	Name  string
	Addrs []netip.Addr
}

// Family is a version of IP.
type Family int

// The families.
const (
	IPv4 Family = 4
	IPv6 Family = 6
)

func (f Family) String() string { return fmt.Sprint("IPv", int(f)) }

var hostCount, addressCount atomic.Int32

// NewHost makes a host under example.test, with a new address of each family given, or of IPv4.
func NewHost(t testing.TB, families ...Family) Host {
	t.Helper()
	if len(families) == 0 {
		families = []Family{IPv4}
	}
	var addrs []netip.Addr
	for _, family := range families {
		addrs = append(addrs, NewAddress(t, family))
	}
	return Host{Addrs: addrs}.Alias(t, "")
}

// Alias gives the host's addresses another name until the test ends. If the name is empty, it
// picks a new one.
func (h Host) Alias(t testing.TB, name string) Host {
	t.Helper()
	if name == "" {
		name = fmt.Sprintf("api%d.example.test", hostCount.Add(1))
	}
	for _, addr := range h.Addrs {
		kind := "A"
		if addr.Is6() {
			kind = "AAAA"
		}
		DNS.Add(t, fmt.Sprintf("%s. 30 IN %s %s", name, kind, addr))
	}
	return Host{Name: name, Addrs: h.Addrs}
}

// NewAddress gives the servers' namespace an address that no other test has.
func NewAddress(t testing.TB, family Family) netip.Addr {
	t.Helper()
	network := "100.64.0.0"
	if family == IPv6 {
		network = "2001:db8:1::"
	}
	addr := nthAddr(network, int(addressCount.Add(1)))
	Must(t, addServerAddress(addr))
	return addr
}

func addServerAddress(addr netip.Addr) error {
	return Servers.IP("address add %s dev lo", addr)
}
