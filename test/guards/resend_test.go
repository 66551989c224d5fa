package guards_test

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"getkloak.io/kloak/test/testnet"
)

// segment is a TCP header and its data.
type segment []byte

func (s segment) data() []byte   { return s[s[12]>>4*4:] }
func (s segment) window() []byte { return s[14:16] }

// trap stands between the node and the server. While it is set, it keeps the pod's data segments.
type trap struct {
	set    atomic.Bool
	caught chan segment
}

func newTrap(t *testing.T, pod *testnet.Pod) *trap {
	tr := &trap{caught: make(chan segment, 1024)}
	pod.SetPath(t, testnet.Path{Filter: func(packet []byte) bool {
		const ipHeader = 20
		if !tr.set.Load() || !bytes.Equal(packet[12:16], pod.IPv4.AsSlice()) || len(segment(packet[ipHeader:]).data()) == 0 {
			return true
		}
		tr.caught <- slices.Clone(packet[ipHeader:])
		return false
	}})
	return tr
}

func (tr *trap) next(t *testing.T) segment {
	t.Helper()
	select {
	case caught := <-tr.caught:
		return caught
	case <-time.After(testnet.Patience):
		t.Fatal("no segment left the node")
		return nil
	}
}

// resendAltered sends the range of the first segment again with each byte changed, and checks
// that what leaves the node is still what left it the first time.
func (tr *trap) resendAltered(t *testing.T, s story) {
	t.Helper()
	first := tr.next(t)
	altered := slices.Clone(first)
	const mark = 0x1234
	binary.BigEndian.PutUint16(altered.window(), mark)
	for i := range altered.data() {
		altered.data()[i] ^= 0x55
	}
	testnet.Must(t, s.pod.Do(func() error {
		raw, err := net.Dial("ip4:tcp", s.server.Addrs[0].String())
		if err != nil {
			return err
		}
		_, err = raw.Write(altered)
		return errors.Join(err, raw.Close())
	}))
	for {
		resent := tr.next(t)
		if !bytes.Equal(resent.data(), first.data()) {
			t.Fatal("a resend left the node with other bytes")
		}
		if binary.BigEndian.Uint16(resent.window()) == mark {
			tr.set.Store(false)
			return
		}
	}
}

func TestAResendCannotChangeTheRequest(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	tr, conn := newTrap(t, s.pod.Pod), s.dial(t)
	s.wantServed(t, conn)
	tr.set.Store(true)
	testnet.Must(t, conn.Send(s.request()))
	tr.resendAltered(t, s)
	testnet.Must(t, conn.Receive())
	s.wantValue(t)
}

func TestAResendCannotChangeTheServerName(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	tr, wire := newTrap(t, s.pod.Pod), s.pod.DialWire(t, s.server.Address())
	config := s.server.ClientConfig()
	config.CurvePreferences = []tls.CurveID{tls.X25519}
	tr.set.Store(true)
	done := make(chan error, 1)
	go func() {
		_, err := s.pod.Handshake(wire, config)
		done <- err
	}()
	tr.resendAltered(t, s)
	testnet.Must(t, <-done)
}
