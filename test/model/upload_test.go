package model

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

var uploader = &secret{"key", "0123456789abcdefghil", "KLOQKjkqvwxyzBCDEFGH", host, "", []string{"auth"}}

// Smaller records take no shortcut.
const largeRecord = 2100

func requestHead(credential string, bodySize int) string {
	return fmt.Sprintf("PUT /v1 HTTP/1.1\r\nHost: %s\r\nX-Api-Key: %s\r\nContent-Length: %d\r\n\r\n", host, credential, bodySize)
}

// upload writes a request whose body ends like another, and then that other. A miscount in the
// body swaps the wrong one, or neither. Nearly all records are of one size.
func (d dice) upload(t testing.TB, s *session, recordSize, records int, odd func() bool) (want string) {
	next := requestHead(uploader.placeholder, 0)
	body := strings.Repeat("a\x17", recordSize*records/2-d.IntN(recordSize/2)) + next
	// The kernel looks for padding in mid-record only if the first record has some.
	firstPadding := d.IntN(2)
	s.write(typeData, []byte(requestHead(uploader.placeholder, len(body))), firstPadding)
	for rest := []byte(body + next); len(rest) > 0; {
		size, padding := recordSize, 0
		if odd() {
			size -= 1 + d.IntN(len(next))
			if s.is13 && firstPadding > 0 && d.oneIn(2) {
				padding = recordSize - size
			}
			if s.is13 && d.oneIn(3) && len(rest) >= len(next) {
				s.updateKey(t, 0)
			}
		}
		size = min(size, len(rest))
		s.write(typeData, rest[:size], padding)
		rest = rest[size:]
	}
	return requestHead(uploader.value, len(body)) + body + requestHead(uploader.value, 0)
}

func TestAnUploadIsFollowedToItsEndInAnyOrder(t *testing.T) {
	k := newKernel(t)
	k.bind(t, []*secret{uploader})
	kernels, early := []*kernel{k, k, k, k.without(t, everyShortcut)}, 0
	for seed := *firstSeed; seed < *firstSeed+*conversations/20; seed++ {
		d := newDice(seed)
		s := d.session(t, host)
		want := d.upload(t, s, largeRecord+d.IntN(800), 20+d.IntN(100), func() bool { return d.oneIn(30) })
		l := kernels[seed%4].dial(t, d, host, 443)
		l.byRecord = !d.oneIn(4)
		if got := string(l.carry(s)); got != want && (!l.wasUnsafe(s) || !strings.HasPrefix(want, got)) {
			t.Fatalf("seed %d: the server's text differs %s; %s", seed, difference(got, want), l)
		}
		early += l.early
	}
	if early == 0 {
		t.Error("no segment left ahead of a gap")
	}
}

func recordStarts(stream []byte) (starts []int) {
	for at := 0; at < len(stream); at += firstRecordSize(stream[at:]) {
		starts = append(starts, at)
	}
	return starts
}

// startUpload sends a few records of one, and gives the offset of each that is left.
func startUpload(t *testing.T, k *kernel, recordSize int) (l *link, s *session, want string, starts []int) {
	d := newDice(0)
	s, l = newSession(t, sessionOptions{serverName: host}), k.dial(t, d, host, 443)
	want = d.upload(t, s, recordSize, 40, func() bool { return false })
	l.greet(s)
	stream := slices.Concat(s.handshake, s.records)
	starts = recordStarts(stream)[10:]
	l.send(stream[len(l.sent):starts[0]], false)
	l.queue(stream[starts[0]:])
	return l, s, want, starts
}

func TestASegmentLeavesAheadOfAGapOnlyOnceThatIsRead(t *testing.T) {
	k := newKernel(t)
	k.bind(t, []*secret{uploader})
	l, _, _, starts := startUpload(t, k, largeRecord)
	for missing, leaves := range []bool{false, true} {
		k.offerCopy(t, l.flow, l.first+uint32(starts[missing]), l.sent[starts[missing]:starts[missing+1]])
		if l.segment(starts[2], starts[3], flagACK); l.left[starts[2]] != leaves {
			t.Errorf("with copies of %d of 2 missing records, the next must leave: %v; %s", missing+1, leaves, l)
		}
	}
}

// The rest of the upload is small records, and nearly all of them are missing.
func TestAGapOfManySmallRecordsIsRead(t *testing.T) {
	k := newKernel(t)
	k.bind(t, []*secret{uploader})
	s, l := newSession(t, sessionOptions{serverName: host}), k.dial(t, newDice(0), host, 443)
	const size = 10_000
	s.write(typeData, []byte(requestHead(uploader.placeholder, size)), 0)
	for range size {
		s.write(typeData, []byte("a"), 0)
	}
	s.write(typeData, []byte(requestHead(uploader.placeholder, 0)), 0)
	start := l.shakeHands(s)
	l.queue(s.records)
	for at := start; at < len(l.sent); at += segmentMax {
		k.offerCopy(t, l.flow, l.first+uint32(at), l.sent[at:min(at+segmentMax, len(l.sent))])
	}
	last := len(l.sent) - 1
	for range 20 {
		l.segment(last, last+1, flagACK)
	}
	if !l.left[last] {
		t.Fatalf("the segment after the gap did not leave; %s", l)
	}
	l.flight(start, last)
	want := requestHead(uploader.value, size) + strings.Repeat("a", size) + requestHead(uploader.value, 0)
	if got := string(l.read(s)); got != want {
		t.Errorf("the server's text differs %s; %s", difference(got, want), l)
	}
}

func TestAGapThatCannotBeKeptEndsSwapping(t *testing.T) {
	k := newKernel(t)
	k.bind(t, []*secret{uploader})
	l, _, _, starts := startUpload(t, k, largeRecord)
	k.offerCopy(t, l.flow, l.first+uint32(starts[0]), l.sent[starts[0]:starts[1]])

	dataplane.WhileFull(t, "pages", func() { l.segment(starts[1], starts[2], flagACK) })

	// Its first bytes are kept, and would be read in place of those that the pod sends there later.
	if stage := k.connection(t, l.flow).Stage; stage != bpf.PatchStageSTAGE_PASSING || k.counts(t)["pages_full"] != 1 {
		t.Errorf("the stage is %d; %s", stage, l)
	}
}

// In layout 1 one segment may have left ahead of a gap, and be kept unread.
func TestAGapFromBeforeAnUpgradeCloses(t *testing.T) {
	k := newKernel(t)
	k.bind(t, []*secret{uploader})
	l, s, want, starts := startUpload(t, k, largeRecord)
	from, to := starts[1], starts[1]+100
	connection := k.connection(t, l.flow)
	page, seq := &connection.Page, l.first+uint32(from)
	piece := &page.Pieces[page.Count]
	piece.Seq, piece.Offset, piece.Length = seq, uint16(page.Used), uint16(to-from)
	page.Used += uint32(copy(page.Bytes[page.Used:], l.sent[from:to]))
	page.Count, page.End = page.Count+1, l.first+uint32(to)
	connection.Stream.Early, connection.Stream.EarlyLength = seq, uint32(to-from)
	testnet.Must(t, k.state.Map("connections").Put(connection.Key, &connection))
	for at := from; at < to; at++ {
		l.left[at] = true
	}

	l.flight(starts[0], from)
	l.flight(to, len(l.sent))
	if got := string(l.read(s)); got != want {
		t.Errorf("the server's text differs %s; %s", difference(got, want), l)
	}
}

func TestRecordsOfChangingSizesCostNoBatchOfKeystream(t *testing.T) {
	k := newKernel(t)
	k.bind(t, []*secret{uploader})
	s, l := newSession(t, sessionOptions{serverName: host}), k.dial(t, newDice(0), host, 443)
	s.write(typeData, []byte(requestHead(uploader.placeholder, 1<<20)), 0)
	l.greet(s)
	l.send(slices.Concat(s.handshake[len(l.sent):], s.records), false)

	for i, extra := range []int{0, 1, 2, 3, 3} {
		from := len(l.sent)
		s.records = nil
		s.write(typeData, bytes.Repeat([]byte("a"), largeRecord+extra), 0)
		l.queue(s.records)
		l.segment(from, len(l.sent), flagACK)
		if made, repeats := k.connection(t, l.flow).Tls.Bulk.Batch != 0, i == 4; made != repeats {
			t.Fatalf("record %d: a batch was made: %v; its size repeats: %v", i, made, repeats)
		}
	}
}

func TestAnUnacknowledgedHeadIsResentPatchedAfterAnUploadBreaksOff(t *testing.T) {
	k := newKernel(t)
	k.bind(t, []*secret{uploader})
	// At some length the page with the head is full, just as the bad record comes.
	for good := range int(bpf.PatchConnectionLimitPAGE_PIECES) + 4 {
		d := newDice(0)
		s, l := newSession(t, sessionOptions{serverName: host}), k.dial(t, d, host, 443)
		d.upload(t, s, largeRecord, 60, func() bool { return false })
		l.greet(s)
		l.send(s.handshake[len(l.sent):], false)
		l.queue(s.records)
		starts := recordStarts(l.sent)
		starts = starts[slices.Index(starts, len(s.handshake)):]
		l.sent[starts[1+good]] = 0

		for i := range good + 3 {
			l.segment(starts[i], starts[i+1], flagACK)
		}
		if k.counts(t)["tls_malformed"] != 1 || bytes.Equal(l.out[:starts[1]], l.sent[:starts[1]]) {
			t.Fatalf("after %d records, want a swap and then a malformed record; %s", good, l)
		}
		// The link fails the test if a byte leaves differently.
		l.segment(starts[0], starts[1], flagACK)
	}
}

func TestBytesOfAnUploadThatHaveLeftCannotBeSentAsOthers(t *testing.T) {
	k := newKernel(t)
	k.bind(t, []*secret{uploader})
	l, s, want, starts := startUpload(t, k, largeRecord)
	record := func(i int) { l.segment(starts[i], starts[i+1], flagACK) }
	// lie sends a range with one byte changed. The link fails the test if that byte leaves.
	lie := func(from, to, at int) {
		l.sent[at] ^= 1
		l.segment(from, to, flagACK)
		l.sent[at] ^= 1
	}
	const lengthOffset, typeFromEnd = 4, 17

	record(0)
	record(1)
	lie(starts[1], starts[2], starts[1]+lengthOffset)
	lie(starts[1], starts[2], starts[2]-typeFromEnd)

	// Once a gap has been read from its copy, its bytes count as having left.
	k.offerCopy(t, l.flow, l.first+uint32(starts[2]), l.sent[starts[2]:starts[3]])
	record(3)
	copy(l.left[starts[2]:starts[3]], slices.Repeat([]bool{true}, starts[3]-starts[2]))
	lie(starts[2], starts[3], starts[2]+lengthOffset)
	lie(starts[2], starts[3], starts[3]-typeFromEnd)
	lie(starts[3]-100, starts[3]+100, starts[3]+lengthOffset)
	lie(starts[3], starts[4], starts[4]-typeFromEnd)
	if slices.Contains(l.left[:starts[4]], false) {
		t.Fatalf("a segment was dropped; %s", l)
	}

	l.send(nil, false)
	got, err := s.serverRead(bytes.TrimPrefix(l.out, s.handshake))
	if err != nil || string(got) != want {
		t.Errorf("the server's text differs %s (%v); %s", difference(string(got), want), err, l)
	}
}
