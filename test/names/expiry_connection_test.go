package names

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/kube/agent/heal"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func TestAConnectionToAnExpiredAddressLastsOnlyWhileItsServerAnswers(t *testing.T) {
	m := newMove(t, testnet.IPv4)
	virtualIP := m.lookUp()
	busy, silent := m.shakeHands(m.dial(virtualIP)), m.shakeHands(m.dial(virtualIP))
	m.give(m.next.Addrs...)
	m.wait(soon)
	current := m.shakeHands(m.dial(virtualIP))
	m.expectOn(silent, m.old, m.secret.Value)

	const silence = 3 * time.Second
	time.Sleep(silence + silence/10)
	m.expectOn(busy, m.old, m.secret.Value)
	closed, err := heal.CloseSilent(dataplane.Loader, m.pod.Network.ID, m.pod.Path(), silence)
	must(t, err)
	expectEqual(t, "closed connections", closed, 1)
	if err := silent.Exchange(m.old.Get()); !errors.Is(err, syscall.ECONNABORTED) {
		t.Errorf("a request on the silent connection gave %v", err)
	}
	m.expectOn(busy, m.old, m.secret.Value)
	m.expectOn(current, m.next, m.secret.Value)
}

func TestALateClientHelloGetsNoValueToAnExpiredAddress(t *testing.T) {
	m := newMove(t, testnet.IPv4)
	virtualIP := m.lookUp()
	early, late := m.dial(virtualIP), m.dial(virtualIP)
	dataplane.Edit(t, dataplane.Loader.State(), bpf.PatchMapConnections, func(key bpf.PatchConnectionKey, c *bpf.PatchConnection) bool {
		c.Opened -= uint64(soon)
		return maps.PodID(key.Pod) == m.pod.Network.ID
	})
	m.expectOn(m.shakeHands(early), m.old, m.secret.Value)

	m.give(m.next.Addrs...)
	m.wait(soon)
	m.expectOn(m.shakeHands(late), m.old, m.secret.Placeholder)
}

// With these options, connect picks the address and the first write sends the SYN.
func TestAPutOffConnectGetsNoValueToAnExpiredAddress(t *testing.T) {
	m := newMove(t, testnet.IPv4)
	dialer := m.pod.Dialer()
	inPod := dialer.Control
	dialer.Control = func(network, address string, raw syscall.RawConn) (err error) {
		return errors.Join(inPod(network, address, raw), raw.Control(func(fd uintptr) {
			must(t, unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_FASTOPEN_CONNECT, 1))
			must(t, unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_FASTOPEN_NO_COOKIE, 1))
		}))
	}
	conn, err := dialer.Dial("tcp", netip.AddrPortFrom(m.lookUp(), 443).String())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	raw, err := conn.(*net.TCPConn).SyscallConn()
	must(t, err)
	must(t, raw.Control(func(fd uintptr) {
		var host bpf.NamesSocketHost
		hosts := dataplane.Loader.State().Map(bpf.NamesMapSocketHosts)
		must(t, hosts.Lookup(int32(fd), &host))
		host.Connected -= uint64(soon)
		must(t, hosts.Put(int32(fd), &host))
	}))

	m.give(m.next.Addrs...)
	m.wait(soon)
	m.expectOn(m.shakeHands(&testnet.Wire{TCPConn: conn.(*net.TCPConn)}), m.old, m.secret.Placeholder)
}

func TestASilentTunnelToAProxysExpiredAddressIsClosed(t *testing.T) {
	m := newMove(t, testnet.IPv4)
	api := testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{})
	m.secret.SetPolicy(t, dataplane.Spec{Hosts: api.Name})
	dataplane.TrustProxy(t, m.name+":3128")
	testnet.StartTinyproxy(t, testnet.Servers, testnet.Proxy{Addr: netip.AddrPortFrom(m.old.Addrs[0], 3128)})

	wire := m.pod.DialWire(t, netip.AddrPortFrom(m.lookUp(), 3128).String())
	_, err := fmt.Fprintf(wire, "CONNECT %s HTTP/1.1\r\n\r\n", api.Address())
	must(t, err)
	_, err = http.ReadResponse(bufio.NewReader(wire), nil)
	must(t, err)
	tunnel := m.pod.StartTLS(t, wire, api.ClientConfig())
	m.expectOn(tunnel, api, m.secret.Value)

	const silence = time.Second
	closeSilent := func() int {
		time.Sleep(silence + silence/10)
		closed, err := heal.CloseSilent(dataplane.Loader, m.pod.Network.ID, m.pod.Path(), silence)
		must(t, err)
		return closed
	}
	expectEqual(t, "tunnels closed before the move", closeSilent(), 0)
	m.give(m.next.Addrs...)
	m.wait(soon)
	expectEqual(t, "tunnels closed after it", closeSilent(), 1)
	if err := tunnel.Exchange(api.Get()); !errors.Is(err, syscall.ECONNABORTED) {
		t.Errorf("a request in the silent tunnel gave %v", err)
	}
}
