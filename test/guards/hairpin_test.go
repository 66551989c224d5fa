package guards_test

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// newHairpin leads the server's address back to the pod, through an interface that Kloak does not know.
func newHairpin(t *testing.T, family testnet.Family) (story, *net.TCPListener) {
	s := newStory(t, family)
	s.wantServed(t, s.dial(t))
	second := s.pod.AddInterface(t)[family]
	testnet.Must(t, testnet.Node.Nft(`table %[1]s %[2]s {
			chain in { type nat hook prerouting priority -100; %[1]s daddr %[3]s dnat to %[4]s; }
			chain out { type nat hook postrouting priority 100; %[1]s daddr %[4]s tcp dport 443 snat to %[3]s; }
		}`, byFamily[family].nft, s.pod.Name, s.server.Addrs[0], second))
	listener := s.listenInPod(t, netip.AddrPortFrom(second, 443)).(*net.TCPListener)
	testnet.Must(t, listener.SetDeadline(time.Now().Add(testnet.Patience)))
	return s, listener
}

// wantOwnRequest has the pod serve its own request. The function gives the client's end.
func (s story) wantOwnRequest(t *testing.T, listener net.Listener, dial func() *testnet.Wire) {
	received := make(chan []byte, 1)
	go func() {
		var text []byte
		if conn, err := listener.Accept(); err == nil {
			text, _ = io.ReadAll(tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{s.server.Certificate(t).TLS}}))
		}
		received <- text
	}()

	conn := s.pod.StartTLS(t, dial(), s.server.ClientConfig())
	testnet.Must(t, errors.Join(conn.Send(s.request()), conn.CloseWrite()))
	if got := string(<-received); got != s.request() {
		t.Errorf("the pod did not receive its own request; it received the value: %t", holdsPartOf(got, s.Value))
	}
	s.pod.WantCounted(t, "routed_back")
}

const synFlag, anyFlag = 2, 0xff

// passOnly lets a listener have the segments with one of these flags. With only SYNs it accepts
// nothing, while its clients take themselves to be connected.
func passOnly(t *testing.T, listener *net.TCPListener, flags uint32) {
	const flagsAt = 13
	program := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: flagsAt},
		{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: flags, Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_K},
		{Code: unix.BPF_RET | unix.BPF_K, K: ^uint32(0)},
	}
	raw, err := listener.SyscallConn()
	testnet.Must(t, err)
	testnet.Must(t, raw.Control(func(fd uintptr) {
		testnet.Must(t, unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}))
	}))
}

func TestAHairpinIntoAnotherInterfaceGivesThePodNoValue(t *testing.T) {
	eachFamily(t, func(t *testing.T, family testnet.Family) {
		s, listener := newHairpin(t, family)
		s.wantOwnRequest(t, listener, func() *testnet.Wire { return s.pod.DialWire(t, s.server.Address()) })
	})
}

// Another socket might take the connection over.
func TestAHairpinThatIsNeverAcceptedIsNoticed(t *testing.T) {
	eachFamily(t, func(t *testing.T, family testnet.Family) {
		s, listener := newHairpin(t, family)
		passOnly(t, listener, synFlag)
		_, err := io.WriteString(s.pod.DialWire(t, s.server.Address()), "\x16\x03")
		testnet.Must(t, err)
		testnet.Eventually(t, "the hairpin to be noticed", func() bool { return s.pod.Count(t, "routed_back") > 0 })
	})
}

func TestAHairpinThatBothEndsOpenGetsNoSwap(t *testing.T) {
	eachFamily(t, func(t *testing.T, family testnet.Family) {
		s, listener := newHairpin(t, family)
		passOnly(t, listener, 0)
		const port = 40123
		dial := func(from *net.TCPAddr, to string) error {
			dialer := s.pod.Dialer()
			dialer.LocalAddr, dialer.Timeout = from, testnet.Patience
			conn, err := dialer.DialContext(t.Context(), "tcp", to)
			if err == nil {
				t.Cleanup(func() { _ = conn.Close() })
			}
			return err
		}
		first := make(chan error, 1)
		go func() { first <- dial(&net.TCPAddr{Port: port}, s.server.Address()) }()
		testnet.Eventually(t, "the first SYN", func() bool { return len(s.pod.Entries(t, "unanswered")) > 0 })
		// Or a resend of that SYN could be refused before the second dial.
		testnet.Must(t, s.pod.Nft("table inet quiet { chain out { type filter hook output priority 0; tcp flags & rst == rst drop; }; }"))
		testnet.Must(t, testnet.CloseNow(listener))

		testnet.Must(t, dial(listener.Addr().(*net.TCPAddr), netip.AddrPortFrom(s.server.Addrs[0], port).String()))
		testnet.Must(t, <-first)
		s.pod.WantCounted(t, "tcp_unsupported")
	})
}

// Linux 6 takes a cookie with a segment that starts up to three bytes late. Linux 7.3 does not, so the
// test moves the number that Kloak has noted.
func TestAHairpinThatASYNCookieAcceptsGivesThePodNoValue(t *testing.T) {
	eachFamily(t, func(t *testing.T, family testnet.Family) {
		s, listener := newHairpin(t, family)
		testnet.Must(t, s.pod.Do(func() error { return os.WriteFile("/proc/sys/net/ipv4/tcp_syncookies", []byte("2"), 0) }))
		passOnly(t, listener, synFlag)
		s.wantOwnRequest(t, listener, func() *testnet.Wire {
			conn := s.pod.DialWire(t, s.server.Address())
			// A flood of SYNs would do this.
			recent := dataplane.Loader.State().Map("syns")
			for _, key := range s.pod.Entries(t, "syns") {
				testnet.Must(t, recent.Delete(key))
			}
			unanswered := dataplane.Loader.State().Map("unanswered")
			var value []byte
			key := s.pod.Entries(t, "unanswered")[0]
			testnet.Must(t, unanswered.LookupAndDelete(key, &value))
			testnet.Must(t, unanswered.Put([2]uint64{key[0], uint64(uint32(key[1]) - 3)}, value))
			passOnly(t, listener, anyFlag)
			return conn
		})
	})
}

func TestOnlyUnansweredConnectionsAreListed(t *testing.T) {
	t.Parallel()
	s := newStory(t, testnet.IPv4)
	listed := func() int { return len(s.pod.Entries(t, "unanswered")) }
	s.wantServed(t, s.dial(t))
	silent := s.pod.DialWire(t, s.server.Address())
	if listed() != 1 {
		t.Errorf("%d connections are listed, not only the silent one", listed())
	}
	testnet.Must(t, silent.Close())
	testnet.Eventually(t, "the closed connection to be forgotten", func() bool { return listed() == 0 })
}
