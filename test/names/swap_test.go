package names

import (
	"fmt"
	"net/netip"
	"sync"
	"testing"

	"github.com/miekg/dns"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

var installAll = sync.OnceValue(dataplane.Install)

// TestWhichAddressesGetTheValue runs the whole data plane. The pod finds an address in some way, and
// curl then connects straight to it with the host's name.
func TestWhichAddressesGetTheValue(t *testing.T) {
	must(t, installAll())
	server := testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{})
	name, actual := server.Name, server.Addrs[0]
	secret := dataplane.NewSecret(t, dataplane.Spec{Hosts: name})
	ask := func(t *testing.T, p *dataplane.Pod, network string, resolver *testnet.Resolver, kind uint16) *dns.Msg {
		conn := dns.Conn{Conn: p.Dial(t, network, netip.AddrPortFrom(resolver.Addrs[0], 53).String())}
		must(t, conn.WriteMsg(queryFor(response(t, name, kind))))
		reply, err := conn.ReadMsg()
		must(t, err)
		return reply
	}
	lookUp := func(t *testing.T, p *dataplane.Pod) netip.Addr {
		return addressesOf(ask(t, p, "udp", testnet.DNS, dns.TypeA))[0]
	}

	for _, c := range []struct {
		about   string
		find    func(t *testing.T, p *dataplane.Pod) netip.Addr
		swapped bool
	}{
		{"the virtual IP", lookUp, true},
		{"an HTTPS hint", func(t *testing.T, p *dataplane.Pod) netip.Addr {
			testnet.DNS.Add(t, fmt.Sprint(name, ". HTTPS 1 . ipv4hint=", actual))
			return hintsOf(ask(t, p, "udp", testnet.DNS, dns.TypeHTTPS).Answer[0])[0]
		}, true},
		{"an answer over TCP", func(t *testing.T, p *dataplane.Pod) netip.Addr {
			return addressesOf(ask(t, p, "tcp", testnet.DNS, dns.TypeA))[0]
		}, true},
		{"an address that was cached before the host moved", func(t *testing.T, p *dataplane.Pod) netip.Addr {
			p.RefuseVirtualIPs(t)
			cached, moved := lookUp(t, p), responseWith(t, name, one...)
			testnet.DNS.Handle(t, name, func(w dns.ResponseWriter, query *dns.Msg) { _ = w.WriteMsg(moved.SetReply(query)) })
			expectEqual(t, "the new address", lookUp(t, p), one[0])
			return cached
		}, true},
		{"an untrusted answer", func(t *testing.T, p *dataplane.Pod) netip.Addr {
			own := testnet.NewResolver(t)
			own.Add(t, fmt.Sprint(name, ". A ", actual))
			ask(t, p, "tcp", own, dns.TypeA)
			return addressesOf(ask(t, p, "udp", own, dns.TypeA))[0]
		}, false},
		{"a neighbour's answer", func(t *testing.T, _ *dataplane.Pod) netip.Addr {
			lookUp(t, dataplane.NewPod(t, secret))
			return actual
		}, false},
	} {
		t.Run(c.about, func(t *testing.T) {
			p := dataplane.NewPod(t, secret)
			resolve := fmt.Sprint(name, ":443:", c.find(t, p))
			p.Run(t, "curl", "-fsS", "--resolve", resolve, "-H", "X-Api-Key: "+secret.Placeholder, server.URL("/"))
			want := secret.Placeholder
			if c.swapped {
				want = secret.Value
			}
			expectEqual(t, "the key", server.Only(t).Header.Get("X-Api-Key"), want)
		})
	}
}
