package guards_test

import (
	"errors"
	"fmt"
	"net"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/test/testnet"
)

func bindToDevice(fd int, device string) error {
	return errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.BindToDevice(fd, device))
}

// Sockets on different devices can have the same addresses and ports. The end of the second must
// not leave the first unread, with a value in its server's HPACK table.
func TestATwinSocketDoesNotEndTheWatchOnAConnection(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	conn := s.dialWithValueInTable(t)

	raw, err := conn.Wire.SyscallConn()
	testnet.Must(t, err)
	testnet.Must(t, raw.Control(func(fd uintptr) { err = bindToDevice(int(fd), "eth0") }))
	testnet.Must(t, err)
	twin, err := s.pod.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	testnet.Must(t, err)
	defer func() { _ = unix.Close(twin) }()
	testnet.Must(t, bindToDevice(twin, "lo"))
	testnet.Must(t, unix.Bind(twin, &unix.SockaddrInet4{Addr: s.pod.IPv4.As4(), Port: conn.LocalAddr().(*net.TCPAddr).Port}))
	err = unix.Connect(twin, &unix.SockaddrInet4{Addr: s.server.Addrs[0].As4(), Port: conn.RemoteAddr().(*net.TCPAddr).Port})
	if !errors.Is(err, unix.EINPROGRESS) {
		t.Fatalf("the twin did not start to connect: %v", err)
	}
	testnet.Must(t, unix.Shutdown(twin, unix.SHUT_RDWR))

	err = conn.Exchange(0, append(testnet.PseudoHeaders("site.test"), testnet.NewestEntry))
	if !errors.Is(err, syscall.ECONNRESET) || holdsPartOf(fmt.Sprint(s.server.Take()), s.Value) {
		t.Errorf("the request was not reset: %v", err)
	}
}
