package model

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"getkloak.io/kloak/bpf"
)

type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) text(alphabet string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[d.IntN(len(alphabet))]
	}
	return string(text)
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// cutter draws the sizes of pieces. Each has a habit, so that some streams are cut very small.
func (d dice) cutter(largest int) func() int {
	usual := pick(d, 4, 30, 200, 1400, largest, largest)
	return func() int { return 1 + d.IntN(min(largest, pick(d, usual, usual, usual, usual, 12, largest))) }
}

func (d dice) cut(data []byte, size func() int) (pieces [][]byte) {
	for len(data) > 0 {
		n := min(size(), len(data))
		pieces, data = append(pieces, data[:n]), data[n:]
	}
	return pieces
}

// A test run takes no larger packet.
const segmentMax = 3000

// After so many flights with no progress comes a long one, in order.
const idleFlights = 50

// A link is the pod's TCP and the network after the patch program, both as unkind as they may be.
type link struct {
	t testing.TB
	dice
	kernel *kernel
	flow   flow
	first  uint32
	// byRecord says that most segments end where a record does.
	byRecord bool
	// copies says that most bytes have a copy from before they are first sent.
	copies bool
	copied int
	// unheard is how much the pod has yet to get from a proxy, before the server's first byte.
	unheard int

	sent     []byte
	out      []byte // as each byte first left the program
	left     []bool
	received []bool
	acked    int
	early    int // segments that left ahead of a gap
	reset    bool
}

const serverFirst = 1000

func (k *kernel) dial(t testing.TB, d dice, host string, port uint16) *link {
	return k.dialBehind(t, d, host, port, 0)
}

// dialBehind is dial for a peer that says so many bytes of its own before the server's first.
func (k *kernel) dialBehind(t testing.TB, d dice, host string, port uint16, unheard int) *link {
	family := d.IntN(2)
	l := &link{
		t: t, dice: d, kernel: k, unheard: unheard,
		flow:  flow{podAddrs[family], serverAddrs[family], 40000, port},
		first: pick(d, d.Uint32(), -uint32(d.IntN(4000))), // half of them wrap
	}
	k.connect(t, l.flow, l.first, host)
	run(t, k.patch, l.flow.packet(l.first-1, 0, flagSYN, nil))
	run(t, k.replies, l.flow.reversed().packet(l.heard()-1, l.first, flagSYN|flagACK, nil))
	return l
}

func (l *link) heard() uint32 { return uint32(serverFirst - l.unheard) }

func (l *link) reply(payload []byte) {
	run(l.t, l.kernel.replies, l.flow.reversed().packet(serverFirst, l.first+uint32(l.acked), flagACK, payload))
}

func (l *link) segment(from, to int, flags byte) {
	verdict, frame := run(l.t, l.kernel.patch, l.flow.packet(l.first+uint32(from), l.heard(), flags, l.sent[from:to]))
	if verdict == verdictDrop {
		return
	}
	if l.flow.sum(frame) != 0xffff {
		l.t.Fatalf("bytes %d to %d left with a bad checksum", from, to)
	}
	if verdict == verdictRedirect && frame[l.flow.tcpOffset()+13] == flagRST {
		l.reset = true
		return
	}
	// This TCP takes no notice when held bytes are acknowledged, as if that were lost.
	if verdict == verdictRedirect && frame[l.flow.tcpOffset()+13] == flagACK && len(frame) == l.flow.tcpOffset()+tcpHeaderSize {
		return
	}
	if verdict != verdictNext {
		l.t.Fatalf("the verdict on bytes %d to %d is %d", from, to, verdict)
	}
	// The segment that ends a hold may leave with the held bytes in place of its own.
	from = int(binary.BigEndian.Uint32(frame[l.flow.tcpOffset()+4:]) - l.first)
	if from > 0 && !l.left[from-1] {
		l.early++
	}
	lost := l.oneIn(12)
	for i, b := range frame[l.flow.tcpOffset()+tcpHeaderSize:] {
		at := from + i
		if l.left[at] && l.out[at] != b && at >= l.acked {
			l.t.Fatalf("byte %d left differently when it was resent", at)
		}
		if !l.left[at] {
			l.out[at], l.left[at] = b, true
		}
		l.received[at] = l.received[at] || !lost
	}
}

// copyUpTo offers copies of the bytes that have had no chance of one.
func (l *link) copyUpTo(end int) {
	if l.copied < end && !l.oneIn(30) {
		for at := l.copied; at < end; at += segmentMax {
			l.kernel.offerCopy(l.t, l.flow, l.first+uint32(at), l.sent[at:min(at+segmentMax, end)])
		}
	}
	l.copied = max(l.copied, end)
}

func (l *link) queue(data []byte) {
	l.sent, l.out = append(l.sent, data...), append(l.out, data...)
	l.left, l.received = append(l.left, make([]bool, len(data))...), append(l.received, make([]bool, len(data))...)
}

func (l *link) segmentEnd(at, size int) int {
	if !l.byRecord || l.oneIn(20) {
		return at + size
	}
	end := 0
	for end < len(l.sent) && (end <= at || l.oneIn(8)) {
		end += firstRecordSize(l.sent[end:])
	}
	return min(end, at+segmentMax)
}

// send gets more of the stream to the server, unless the connection is reset.
func (l *link) send(data []byte, closes bool) {
	next := len(l.sent)
	l.copied = max(l.copied, l.acked)
	l.queue(data)
	size := l.cutter(segmentMax)

	for idle := 0; l.acked < len(l.sent) && !l.reset; idle++ {
		if idle > 100+len(data) {
			l.t.Fatalf("stalled at byte %d of %d: %v", l.acked, len(l.sent), l.kernel.counts(l.t))
		}
		// A flight goes on from the last, or goes back to what has not been acknowledged.
		at := pick(l.dice, next, next, l.acked, l.acked+l.IntN(next-l.acked+1))
		segments, shuffled := 1+l.IntN(8), l.oneIn(6)
		// Short flights may never reach the end of a long field that is held back, and a hold is timed.
		if idle%idleFlights == idleFlights-1 {
			at, segments, shuffled = l.acked, 4*idle, false
			l.kernel.skipPause(l.t, l.flow)
		}
		var flight [][2]int
		for range segments {
			if to := min(l.segmentEnd(at, size()), len(l.sent)); to > at {
				flight, at = append(flight, [2]int{at, to}), to
			}
			if l.copies {
				l.copyUpTo(at)
			}
		}
		if shuffled {
			l.Shuffle(len(flight), func(i, j int) { flight[i], flight[j] = flight[j], flight[i] })
		}
		for _, s := range flight {
			flags := byte(flagACK)
			if closes && s[1] == len(l.sent) {
				flags |= flagFIN
			}
			if !l.reset && (!l.copies || !l.oneIn(8)) {
				l.segment(s[0], s[1], flags)
			}
		}
		for ; l.acked < len(l.sent) && l.received[l.acked]; l.acked++ {
			idle = 0
		}
		next = l.acked + slices.Index(append(slices.Clone(l.left[l.acked:max(l.acked, at)]), false), false)
		if l.oneIn(2) {
			next = max(next, at)
		}
		if l.oneIn(2) {
			l.reply(nil)
		}
	}
}

func firstRecordSize(stream []byte) int { return 5 + int(stream[3])<<8 + int(stream[4]) }

// greet takes a session up to its ServerHello.
func (l *link) greet(s *session) {
	l.send(s.handshake[:firstRecordSize(s.handshake)], false)
	l.reply(s.serverHello)

	keys := s.keys
	for range l.IntN(12) {
		other := bpf.StateKey{KeyLength: pick[uint8](l.dice, 16, 32), IvLength: pick[uint8](l.dice, 4, 12, 12)}
		copy(other.Key[:], l.text(letters, 32))
		keys = slices.Insert(keys, l.IntN(len(keys)+1), other)
	}
	l.kernel.offerKeys(l.t, keys)
}

// shakeHands takes a session up to its first record of data, and gives where that starts.
func (l *link) shakeHands(s *session) int {
	l.greet(s)
	l.send(s.handshake[len(l.sent):], false)
	return len(l.sent)
}

// flight sends each byte between these offsets once, in segments that end at each.
func (l *link) flight(offsets ...int) {
	for i, end := range offsets[1:] {
		for at := offsets[i]; at < end && !l.reset; at += segmentMax {
			l.segment(at, min(at+segmentMax, end), flagACK)
		}
	}
}

func (l *link) leftInOrder() int {
	if gap := slices.Index(l.left, false); gap >= 0 {
		return gap
	}
	return len(l.left)
}

// carry takes a session through the program, and gives what its server read.
func (l *link) carry(s *session) []byte {
	l.copies = l.oneIn(3)
	l.greet(s)
	l.send(slices.Concat(s.handshake[len(l.sent):], s.records), true)
	return l.read(s)
}

// read gives the server all that may have reached it.
func (l *link) read(s *session) []byte {
	out := l.out[:l.leftInOrder()]
	if l.reset && bytes.HasPrefix(s.handshake, out) {
		return nil
	}
	if !bytes.HasPrefix(out, s.handshake) {
		l.t.Fatalf("the handshake did not pass unchanged: %v", l.kernel.counts(l.t))
	}
	read, err := s.serverRead(out[len(s.handshake):])
	if err != nil && (!l.reset || !errors.Is(err, io.ErrUnexpectedEOF)) {
		l.t.Fatalf("the server read %d bytes, and then: %v; %s", len(read), err, l)
	}
	return read
}

// wasUnsafe says that the connection was reset for a record that could have tested a guess. Random
// records and segments make some such, and guess_test.go says which must not be taken for one.
func (l *link) wasUnsafe(s *session) bool {
	counts := l.kernel.counts(l.t)
	return l.reset && s.is13 && counts["unsafe_cut"]+counts["crowded_record"] > 0
}

func (l *link) String() string {
	return fmt.Sprintf("reset %v, counted %v", l.reset, l.kernel.counts(l.t))
}
