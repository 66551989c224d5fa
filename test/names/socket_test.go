package names

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/test/testnet"
)

const greetingPort = 7000

// newServer makes an address that answers each TCP connection and UDP datagram with itself, as text.
func newServer(t testing.TB, family testnet.Family) netip.Addr {
	addr := testnet.NewAddress(t, family)
	address := netip.AddrPortFrom(addr, greetingPort).String()
	listener := testnet.Servers.Listen(t, address)
	var datagrams net.PacketConn
	must(t, testnet.Servers.Do(func() (err error) {
		datagrams, err = net.ListenPacket("udp", address)
		return err
	}))
	t.Cleanup(func() { must(t, datagrams.Close()) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = fmt.Fprint(conn, addr)
			_, _ = conn.Read(make([]byte, 1))
			_ = conn.Close()
		}
	}()
	go func() {
		for _, from, err := datagrams.ReadFrom(nil); err == nil; _, from, err = datagrams.ReadFrom(nil) {
			_, _ = datagrams.WriteTo([]byte(addr.String()), from)
		}
	}()
	return addr
}

func sockaddr(addr netip.Addr) unix.Sockaddr {
	if addr.Is4() {
		return &unix.SockaddrInet4{Addr: addr.As4(), Port: greetingPort}
	}
	return &unix.SockaddrInet6{Addr: addr.As16(), Port: greetingPort}
}

// socketFor makes a blocking socket of an address's family.
func (p *pod) socketFor(t testing.TB, addr netip.Addr, kind int) int {
	family := unix.AF_INET6
	if addr.Is4() {
		family = unix.AF_INET
	}
	socket := p.socket(t, family, kind)
	patience := unix.NsecToTimeval(int64(testnet.Patience))
	must(t, unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &patience))
	return socket
}

// greeting reads which server a socket has reached, and which address the socket says that is.
func greeting(t testing.TB, socket int) (server netip.Addr, from unix.Sockaddr) {
	t.Helper()
	text := make([]byte, 64)
	size, from, err := unix.Recvfrom(socket, text, 0)
	for errors.Is(err, unix.EINTR) {
		size, from, err = unix.Recvfrom(socket, text, 0)
	}
	must(t, err)
	return ip(string(text[:size])), from
}

// connect gives the server that answers at an address. The socket must name that address as its peer.
func connect(t testing.TB, socket int, addr netip.Addr) netip.Addr {
	t.Helper()
	must(t, unix.Connect(socket, sockaddr(addr)))
	peer, err := unix.Getpeername(socket)
	must(t, err)
	expectEqual(t, "the peer", peer, sockaddr(addr))
	_, err = unix.Write(socket, []byte{0})
	must(t, err)
	server, from := greeting(t, socket)
	if from != nil {
		expectEqual(t, "the datagram's source", from, sockaddr(addr))
	}
	return server
}

func (p *pod) reach(t testing.TB, addr netip.Addr) netip.Addr {
	t.Helper()
	return connect(t, p.socketFor(t, addr, unix.SOCK_STREAM), addr)
}

// eachForm runs a test for IPv4, IPv6, and IPv4 on an IPv6 socket.
func eachForm(t *testing.T, test func(t *testing.T, family testnet.Family, form func(netip.Addr) netip.Addr)) {
	eachFamily(t, func(t *testing.T, family testnet.Family) {
		test(t, family, func(addr netip.Addr) netip.Addr { return addr })
	})
	t.Run("IPv4-mapped", func(t *testing.T) {
		test(t, testnet.IPv4, func(addr netip.Addr) netip.Addr { return netip.AddrFrom16(addr.As16()) })
	})
}

func TestAVirtualIPLeadsToEachAddressInTurn(t *testing.T) {
	p := newNode(t).newPod(rules).attach()
	eachForm(t, func(t *testing.T, family testnet.Family, form func(netip.Addr) netip.Addr) {
		servers := []netip.Addr{newServer(t, family), newServer(t, family), newServer(t, family)}
		p.expectCount(t, reasonVirtualIPConnected, 6)
		reached := map[netip.Addr]int{}
		for range 6 {
			// Neither a resolver that rotates its records nor glibc's sorting may upset the turns.
			servers = slices.Concat(servers[2:], servers[:2])
			virtualIP := form(p.resolve(t, api, servers...))
			for range 2 {
				connect(t, p.socketFor(t, virtualIP, unix.SOCK_DGRAM), virtualIP)
			}
			socket := p.socketFor(t, virtualIP, unix.SOCK_STREAM)
			reached[connect(t, socket, virtualIP)]++
			expectEqual(t, "the socket's host", p.socketHost(t, socket), api)
		}
		expectEqual(t, "connections", reached, map[netip.Addr]int{servers[0]: 2, servers[1]: 2, servers[2]: 2})
	})
}

func TestACachedVirtualIPFollowsThePodsOwnLastAnswer(t *testing.T) {
	n := newNode(t)
	p, neighbour := n.newPod(rules).attach(), n.newPod(rules).attach()
	old, current, neighbours := newServer(t, testnet.IPv4), newServer(t, testnet.IPv4), newServer(t, testnet.IPv4)
	cached := p.resolve(t, api, old)
	expectEqual(t, "at first", p.reach(t, cached), old)

	p.resolve(t, api, current)
	neighbour.resolve(t, api, neighbours)
	expectEqual(t, "after a new answer", p.reach(t, cached), current)
	expectEqual(t, "in the neighbour", neighbour.reach(t, cached), neighbours)
	p.expectNotLearned(t, neighbours)

	n.upgrade()
	expectEqual(t, "after an upgrade", p.reach(t, cached), current)

	p.bind("other.test")
	expectEqual(t, "while it is retained", p.reach(t, cached), current)
}

func TestASocketThatConnectsAgainLosesItsHost(t *testing.T) {
	p := newNode(t).newPod(rules).attach()
	eachForm(t, func(t *testing.T, family testnet.Family, form func(netip.Addr) netip.Addr) {
		virtualIP, other := form(p.resolve(t, api, testnet.NewAddress(t, family))), newServer(t, family)
		socket := p.socketFor(t, virtualIP, unix.SOCK_STREAM)
		expectEqual[error](t, "the first connect", unix.Connect(socket, sockaddr(virtualIP)), unix.ECONNREFUSED)
		expectEqual(t, "the first host", p.socketHost(t, socket), api)

		expectEqual(t, "the second server", connect(t, socket, form(other)), other)
		expectEqual(t, "the second host", p.socketHost(t, socket), "")
	})
}

func TestAVirtualIPThatThePodWasNotGivenFailsAtOnce(t *testing.T) {
	n := newNode(t)
	p, neighbour := n.newPod(rules).attach(), n.newPod(rules)
	eachForm(t, func(t *testing.T, family testnet.Family, form func(netip.Addr) netip.Addr) {
		p.expectCount(t, reasonVirtualIPUnknown, 4)
		neighbours := neighbour.resolve(t, api, newServer(t, family))
		for _, addr := range []netip.Addr{form(neighbours), form(neighbours.Next())} {
			expectEqual[error](t, "connect", unix.Connect(p.socketFor(t, addr, unix.SOCK_STREAM), sockaddr(addr)), unix.EHOSTUNREACH)
			expectEqual[error](t, "sendto", unix.Sendto(p.socketFor(t, addr, unix.SOCK_DGRAM), []byte{0}, 0, sockaddr(addr)), unix.EHOSTUNREACH)
		}
	})
}

func TestARealAddressInsideTheRangeIsReachedOnceLearned(t *testing.T) {
	n := newNode(t)
	p, server := n.newPod(rules).attach(), newServer(t, testnet.IPv4)
	n.setRanges(server.String() + "/32")
	p.refuseVirtualIPs()
	expectEqual(t, "the server", p.reach(t, p.resolve(t, api, server)), server)
}

func TestAnUnconnectedSocketStaysWithOneAddressOfEachHost(t *testing.T) {
	p := newNode(t).newPod(rules).attach()
	eachForm(t, func(t *testing.T, family testnet.Family, form func(netip.Addr) netip.Addr) {
		first, second := newServer(t, family), newServer(t, family)
		a, b := form(p.resolve(t, "a.wild.test", first)), form(p.resolve(t, "b.wild.test", first))
		socket := p.socketFor(t, a, unix.SOCK_DGRAM)
		expectReply := func(to, want netip.Addr) {
			t.Helper()
			must(t, unix.Sendto(socket, []byte{0}, 0, sockaddr(to)))
			server, from := greeting(t, socket)
			expectEqual(t, "the server", server, want)
			expectEqual(t, "the source", from, sockaddr(to))
		}
		expectReply(a, first)
		p.resolve(t, "a.wild.test", second)
		for range 10 {
			expectReply(b, first)
			expectReply(form(first), first)
			expectReply(form(second), second)
			expectReply(a, first)
		}
	})
}
