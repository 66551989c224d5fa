package guards_test

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// No Go code of Kloak's runs after the interface is added, in any of these tests.

func TestAConnectionCannotBeContinuedThroughAnInterfaceAddedLater(t *testing.T) {
	eachFamily(t, func(t *testing.T, family testnet.Family) {
		s := newStory(t, family)
		conn := s.dialWithValueInTable(t)
		s.pod.AddInterface(t)
		raw, err := conn.Wire.SyscallConn()
		testnet.Must(t, err)
		testnet.Must(t, raw.Control(func(fd uintptr) { testnet.Must(t, unix.BindToDevice(int(fd), testnet.SecondInterface)) }))

		go func() { _ = conn.Exchange(0, append(testnet.PseudoHeaders("site.test"), testnet.NewestEntry)) }()
		testnet.Eventually(t, "the request or its refusal", func() bool {
			return len(s.server.Requests()) > 0 || s.pod.Counts(t)["other_interface"] > 0
		})
		if requests := s.server.Take(); len(requests) > 0 {
			t.Errorf("another site got a request; with the value: %t", holdsPartOf(fmt.Sprint(requests), s.Value))
		}
		s.wantServed(t, s.dial(t))
	})
}

// listenInPod makes a socket that belongs to the pod's cgroup too.
func (s story) listenInPod(t *testing.T, address netip.AddrPort) net.Listener {
	config := net.ListenConfig{Control: s.pod.Dialer().Control}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(t.Context(), "tcp", address.String())
	testnet.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestAPodWithMoreInterfacesIsServedAndToldOfWhatIsNot(t *testing.T) {
	eachFamily(t, func(t *testing.T, family testnet.Family) {
		pod := testnet.NewPod(t)
		second := pod.AddInterface(t)[family]
		// Down and with no address, as tunl0 and sit0 are.
		testnet.Must(t, pod.IP("link add idle0 type veth peer idle1"))
		server, other := testnet.StartGo(t, testnet.NewHost(t, family), testnet.ServerOptions{}), testnet.StartGo(t, testnet.NewHost(t, family), testnet.ServerOptions{})
		secret := dataplane.NewSecret(t, dataplane.Spec{Hosts: server.Name})
		s := story{dataplane.Attach(t, pod, secret), server, secret}
		s.wantServed(t, s.dial(t))

		for _, to := range []*testnet.Server{other, server} {
			if s.pod.Counts(t)["other_interface"] != 0 {
				t.Error("traffic that has nothing to do with the secret was reported")
			}
			s.pod.Run(t, "curl", "-fsS", "--interface", second.String(), "-H", s.bearer(), to.URL("/"))
			if got := to.Only(t); got.Client.Addr() != second || got.Header.Get("Authorization") != "Bearer "+s.Placeholder {
				t.Errorf("%s did not get the placeholder from %s", to.Name, second)
			}
		}
		if got := s.pod.Counts(t)["other_interface"]; got != 1 {
			t.Errorf("other_interface was counted %d times for one connection", got)
		}
		s.wantServed(t, s.dial(t))
	})
}

// With the server's address and port, the pod could acknowledge bytes that the server has not had.
func TestThePodCannotSpeakForAServerThroughAnotherInterface(t *testing.T) {
	t.Parallel()
	s := newStory(t, testnet.IPv6)
	conn := s.dial(t)
	s.pod.AddInterface(t)
	testnet.Must(t, testnet.Node.Nft(`table inet %s { chain in { type filter hook prerouting priority -400; iifname %q tcp sport 443 counter; }; }`, s.pod.Name, s.pod.Veth+"b"))

	dialer := s.pod.Dialer()
	inPod := dialer.Control
	dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(s.server.Addrs[0], 443))
	dialer.Control = func(network, address string, raw syscall.RawConn) error {
		return errors.Join(inPod(network, address, raw), raw.Control(func(fd uintptr) {
			testnet.Must(t, errors.Join(unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_FREEBIND, 1), unix.BindToDevice(int(fd), testnet.SecondInterface)))
		}))
	}
	go func() { _, _ = dialer.DialContext(t.Context(), "tcp", conn.LocalAddr().String()) }()
	hasLeft := func() bool {
		return !strings.Contains(testnet.Output(t, exec.Command("nft", "list", "table", "inet", s.pod.Name)), "counter packets 0 ")
	}
	testnet.Eventually(t, "the SYN or its refusal", func() bool { return s.pod.Count(t, "false_source") > 0 || hasLeft() })
	if hasLeft() {
		t.Error("a segment in the server's name left the pod")
	}
	s.wantServed(t, conn)
}
