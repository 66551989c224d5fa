package late

import (
	"bufio"
	"fmt"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"getkloak.io/kloak/kube/agent/heal"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func TestATunnelFromBeforeIsClosedAndTheProxysNameLearned(t *testing.T) {
	server, gate := testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{}), testnet.NewHost(t)
	addr := netip.AddrPortFrom(gate.Addrs[0], 3128)
	testnet.StartTinyproxy(t, testnet.Servers, testnet.Proxy{Addr: addr})
	secret, early := dataplane.NewSecret(t, dataplane.Spec{Hosts: server.Name}), testnet.NewPod(t)
	// The client has cached the proxy's address.
	tunnel := func() *testnet.Conn {
		wire := early.DialWire(t, addr.String())
		_, err := fmt.Fprintf(wire, "CONNECT %s HTTP/1.1\r\n\r\n", server.Address())
		testnet.Must(t, err)
		_, err = http.ReadResponse(bufio.NewReader(wire), nil)
		testnet.Must(t, err)
		return early.StartTLS(t, wire, server.ClientConfig())
	}
	pooled := tunnel()

	dataplane.TrustProxy(t, gate.Name+":3128")
	pod := dataplane.Attach(t, early, secret)
	wantReceived(t, pooled, server, secret, secret.Placeholder)
	proxies, err := maps.ParseProxies(gate.Name + ":3128")
	testnet.Must(t, err)
	_, err = heal.Heal(t.Context(), dataplane.Loader.State(), heal.Pod{ID: pod.Network.ID, Netns: pod.Path(), Proxies: proxies, IsLate: true, Probed: time.Now()})
	testnet.Must(t, err)
	wantClosed(t, pooled, server)
	wantReceived(t, tunnel(), server, secret, secret.Value)
}
