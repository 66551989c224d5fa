package cni_test

import (
	"net"
	"net/netip"
	"testing"

	"github.com/miekg/dns"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// startCache answers over UDP what it asks the cluster's resolver over TCP, as NodeLocal DNSCache can.
func startCache(t *testing.T, ns testnet.Namespace, addr netip.Addr) {
	var socket net.PacketConn
	must(t, ns.Do(func() (err error) {
		socket, err = net.ListenPacket("udp", netip.AddrPortFrom(addr, 53).String())
		return err
	}))
	t.Cleanup(func() { must(t, socket.Close()) })
	forward := func(w dns.ResponseWriter, query *dns.Msg) {
		upstream := dns.Client{Net: "tcp", Timeout: testnet.Patience}
		if answer, _, err := upstream.Exchange(query, netip.AddrPortFrom(testnet.DNS.Addrs[0], 53).String()); err == nil {
			_ = w.WriteMsg(answer)
		}
	}
	go func() { _ = dns.ActivateAndServe(nil, socket, dns.HandlerFunc(forward)) }()
}

func TestSwapWithACacheOnTheNode(t *testing.T) {
	t.Parallel()
	for mode, addr := range map[string]netip.Addr{
		"on a link-local address":  netip.MustParseAddr("169.254.20.10"),
		"on the Service's address": netip.MustParseAddr("10.96.0.53"),
	} {
		t.Run(mode, func(t *testing.T) {
			must(t, testnet.Node.IP("address add %s dev lo", addr))
			t.Cleanup(func() { must(t, testnet.Node.IP("address delete %s/32 dev lo", addr)) })
			must(t, testnet.Node.Nft(`table ip cache {
					chain in { type filter hook prerouting priority raw; ip daddr %[1]s udp dport 53 notrack; }
					chain out { type filter hook output priority raw; ip saddr %[1]s udp sport 53 notrack; }
				}`, addr))
			startCache(t, testnet.Node, addr)
			dataplane.Trust(t, addr)

			for _, pod := range []*testnet.Pod{testnet.NewPod(t), newFlannel(t, testnet.IPv4).newPod(t)} {
				must(t, pod.SetResolvConf("nameserver "+addr.String()))
				bind(t, pod, newServer(t)).wantSwapped(t)
			}
		})
	}
}
