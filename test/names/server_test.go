package names

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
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
