package guards_test

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"getkloak.io/kloak/test/testnet"
)

func TestAFalseSourceAddressIsDropped(t *testing.T) {
	eachFamily(t, func(t *testing.T, family testnet.Family) {
		s, neighbour := newStory(t, family), testnet.NewPod(t)
		to := net.UDPAddrFromAddrPort(netip.AddrPortFrom(s.server.Addrs[0], 4000))
		var server *net.UDPConn
		testnet.Must(t, testnet.Servers.Do(func() (err error) {
			server, err = net.ListenUDP("udp", to)
			return err
		}))
		defer func() { _ = server.Close() }()
		testnet.Must(t, s.pod.IP("address add %s dev lo", neighbour.Addr(family)))

		for _, from := range []netip.Addr{neighbour.Addr(family), s.pod.Addr(family)} {
			testnet.Must(t, s.pod.Do(func() error {
				conn, err := net.DialUDP("udp", &net.UDPAddr{IP: from.AsSlice()}, to)
				if err != nil {
					return err
				}
				_, err = conn.Write([]byte("hello"))
				return errors.Join(err, conn.Close())
			}))
		}
		testnet.Must(t, server.SetDeadline(time.Now().Add(testnet.Patience)))
		_, from, err := server.ReadFromUDPAddrPort(make([]byte, 16))
		testnet.Must(t, err)
		if from.Addr() != s.pod.Addr(family) {
			t.Errorf("a datagram arrived from %s", from)
		}
		s.pod.WantCounted(t, "false_source")
	})
}

// The pod chooses what the probes see. Here they see the keys of a session that ends in the pod,
// and none of the session with the server.
func TestAMadeUpKeyGetsNoValue(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	s.wantServed(t, s.dial(t))
	onPath, wire := watchPath(t, s.pod.Pod, testnet.Path{}), s.pod.DialWire(t, s.server.Address())
	unseen := tls.Client(wire, s.server.ClientConfig())
	testnet.Must(t, unseen.Handshake())

	listener := tls.NewListener(s.pod.Listen(t, "127.0.0.1:443"), &tls.Config{Certificates: []tls.Certificate{s.server.Certificate(t).TLS}})
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	decoy := s.pod.StartTLS(t, s.pod.DialWire(t, "127.0.0.1:443"), s.server.ClientConfig())
	handshake := len(decoy.Wire.Sent())
	testnet.Must(t, decoy.Send(s.request()))
	record := decoy.Wire.Sent()[handshake:]
	_, err := wire.Write(record)
	testnet.Must(t, err)

	if _, err := unseen.Read(make([]byte, 1)); err == nil {
		t.Error("the server accepted a record of another session")
	}
	if seen := onPath.String(); !strings.Contains(seen, string(record)) || holdsPartOf(seen, string(s.patched(decoy, s.request()))) {
		t.Error("the record did not pass unchanged")
	}
	s.pod.WantCounted(t, "no_key")
}
