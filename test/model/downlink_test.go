package model

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/test/testnet"
)

// The longest segment that the kernel makes of another.
const reshapedMax = 15360

// A downlink is the server's TCP, the network, and the pod's TCP after the replies program.
type downlink struct {
	*link
	calm bool // nothing is lost, resent or reordered

	stream []byte
	acked  int // as the server knows
	next   int

	pod     []byte
	has     []bool
	inOrder int

	hadGap     bool // the pod has had bytes ahead of a gap
	podDropped bool // a segment that the kernel had let in
	wasSlow    bool // a hold may have timed out
	wasReset   bool
	hasFIN     bool
}

func (l *link) downlink() *downlink { return &downlink{link: l, calm: l.oneIn(2)} }

// take is the pod's TCP. As in Linux, a segment that comes in order overrides what came early.
func (l *downlink) take(from int, data []byte) {
	if from+len(data) > len(l.stream) {
		l.t.Fatalf("the pod got bytes up to %d of %d", from+len(data), len(l.stream))
	}
	early := from > l.inOrder
	l.hadGap = l.hadGap || early && len(data) > 0
	for i, b := range data {
		if at := from + i; at >= l.inOrder && (!early || !l.has[at]) {
			l.pod[at], l.has[at] = b, true
		}
	}
	for l.inOrder < len(l.has) && l.has[l.inOrder] {
		l.inOrder++
	}
	run(l.t, l.kernel.patch, l.flow.packet(l.first+uint32(len(l.sent)), serverFirst+uint32(l.inOrder), flagACK, nil))
	if l.calm || !l.oneIn(10) {
		l.acked = max(l.acked, l.inOrder)
	}
}

func (l *downlink) segment(from, to int, flags byte) {
	back, be := l.flow.reversed(), binary.BigEndian
	packet := back.packet(serverFirst+uint32(from), l.first+uint32(len(l.sent)), flags, l.stream[from:to])
	damaged := !l.calm && l.oneIn(200)
	if damaged {
		packet[len(packet)-1] ^= 1
	}
	options := ebpf.RunOptions{Data: packet, DataOut: roomForPacket}
	verdict, err := l.kernel.replies.Run(&options)
	testnet.Must(l.t, err)
	if verdict == verdictDrop {
		return
	}
	frame, tcp := options.DataOut, back.tcpOffset()
	if back.client.Is4() {
		frame = frame[:14+int(be.Uint16(frame[16:]))]
	} else {
		frame = frame[:tcp+int(be.Uint16(frame[18:]))]
	}
	switch {
	case back.sum(frame) != 0xffff:
		if !damaged {
			l.t.Fatalf("the server's bytes %d to %d went on with a bad checksum", from, to)
		}
	case verdict == verdictRedirect && frame[tcp+13] == flagRST:
		l.wasReset = true
	case verdict == verdictRedirect:
		l.acked = max(l.acked, int(be.Uint32(frame[tcp+8:])-serverFirst))
	case !l.calm && l.oneIn(60):
		l.podDropped = true
	default:
		l.hasFIN = l.hasFIN || frame[tcp+13]&flagFIN != 0
		l.take(int(be.Uint32(frame[tcp+4:])-serverFirst), frame[tcp+tcpHeaderSize:])
	}
}

// flight gives the server's next segments. It does not resend what the pod has acknowledged
// selectively, unless that is all that is left.
func (l *downlink) flight(size func() int, idle bool) (segments [][2]int) {
	at := l.next
	if at == len(l.stream) || !l.calm && l.oneIn(3) {
		at = l.acked
	}
	for range 1 + l.IntN(8) {
		for at > l.acked && at < len(l.stream) && l.has[at] && !idle {
			at++
		}
		if to := min(at+size(), len(l.stream)); to > at {
			segments, at = append(segments, [2]int{at, to}), to
		}
	}
	l.next = max(l.next, at)
	if !l.calm && l.oneIn(6) {
		l.Shuffle(len(segments), func(i, j int) { segments[i], segments[j] = segments[j], segments[i] })
	}
	return segments
}

func (l *downlink) queue(data []byte) {
	l.stream = append(l.stream, data...)
	l.pod, l.has = append(l.pod, make([]byte, len(data))...), append(l.has, make([]bool, len(data))...)
}

// request sends the client's records, with no fault on their way.
func (l *downlink) request(s *session) {
	l.link.queue(s.records)
	l.link.flight(len(s.handshake), len(l.sent))
}

// send gets more of the server's stream to the pod, unless the connection is reset.
func (l *downlink) send(data []byte, closes bool) {
	l.queue(data)
	size := l.cutter(segmentMax)
	if len(data) > 8000 {
		size = func() int { return pick(l.dice, 1448, 1448, 1448, 1+l.IntN(segmentMax)) }
	}
	for start, idle := time.Now(), 0; l.acked < len(l.stream) && !l.wasReset; idle++ {
		if idle > 200+len(data) {
			l.t.Fatalf("stalled at the server's byte %d of %d; %s", l.acked, len(l.stream), l)
		}
		before := l.acked
		for _, s := range l.flight(size, idle > 20) {
			flags := byte(flagACK)
			if closes && s[1] == len(l.stream) {
				flags |= flagFIN
			}
			if !l.wasReset && (l.calm || !l.oneIn(12)) {
				l.segment(s[0], s[1], flags)
			}
		}
		if l.acked > before {
			idle = 0
		}
		l.wasSlow = l.wasSlow || time.Since(start) > 90*time.Millisecond
	}
	if !l.wasReset && l.inOrder < len(l.stream) {
		l.t.Fatalf("all is acknowledged, and the pod has %d of %d bytes; %s", l.inOrder, len(l.stream), l)
	}
}

func (l *downlink) String() string {
	return fmt.Sprintf("calm %v, gap %v, reset %v, counted %v", l.calm, l.hadGap, l.wasReset, l.kernel.counts(l.t))
}

var roomForPacket = make([]byte, 1<<16)

// answering gives a session that writes the server's records.
func (s *session) answering(t testing.TB) *session {
	server := &session{suite: s.suite, is13: s.is13}
	if s.is13 {
		server.setSecret(t, s.serverSecret)
	} else {
		server.setKey(t, s.serverKey, s.serverIV)
		server.number = 1
	}
	return server
}

// take gives the records that have been written since the last call.
func (s *session) take() []byte {
	records := s.records
	s.records = nil
	return records
}

// open takes a connection through both sides of its handshake. The server's keys are among the
// candidates, so all its records must have been written.
func (k *kernel) open(t testing.TB, d dice, s, server *session) *downlink {
	l := k.reach(t, d, host, 443).downlink()
	s.keys = append(s.keys, server.keys...)
	l.greet(s)
	l.send(s.serverFlights[0], false)
	l.link.send(s.handshake[len(l.sent):], false)
	l.send(slices.Concat(s.serverFlights[1:]...), false)
	return l
}

// clientRead has a copy of the client read records, from the first after the handshake on.
func (s *session) clientRead(records []byte) ([]byte, error) {
	client := reflect.New(reflect.TypeFor[tls.Conn]())
	client.Elem().Set(reflect.ValueOf(s.client).Elem())
	s.clientTap.input, s.clientTap.written = bytes.NewReader(records), nil
	return io.ReadAll(client.Interface().(*tls.Conn))
}

// read gives what the client makes of the records that reached it.
func (l *downlink) read(s *session) []byte {
	handshake := slices.Concat(s.serverFlights...)
	if !bytes.HasPrefix(l.pod[:l.inOrder], handshake) {
		l.t.Fatalf("the server's handshake did not pass unchanged; %s", l)
	}
	read, err := s.clientRead(l.pod[len(handshake):l.inOrder])
	if err != nil && (!l.wasReset || !errors.Is(err, io.ErrUnexpectedEOF)) {
		l.t.Fatalf("the client read %d bytes of %s, and then: %v; %s", len(read), tls.CipherSuiteName(s.suite), err, l)
	}
	return read
}

// checkNothingIsLeft is for a reply whose stream has all been taken, or has been reset.
func (l *downlink) checkNothingIsLeft() {
	var reply bpf.PatchReply
	key := bpf.PatchReplyKey{Pod: l.kernel.pod, Connection: l.kernel.connection(l.t, l.flow).Id}
	testnet.Must(l.t, l.kernel.state.Map("reply_streams").Lookup(key, &reply))
	if reply.Delivery.Blocks != 0 || reply.Connection.Edit.Length != 0 {
		l.t.Fatalf("%d blocks and an edit of %d bytes are left; %s", reply.Delivery.Blocks, reply.Connection.Edit.Length, l)
	}
}
