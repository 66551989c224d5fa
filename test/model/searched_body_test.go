package model

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

var inBody = &secret{"key", "0123456789abcdefghil", "KLOQKjkqvwxyzBCDEFGH", host, "", []string{"body"}}

// A stretch of a body that is long enough to be skipped, and fits a packet.
var stretch = strings.Repeat("a", 2000)

// startSearchedBody sends a head, and queues its body in these records. It gives where each starts
// and the last ends.
func startSearchedBody(t *testing.T, k *kernel, records ...string) (l *link, s *session, want string, starts []int) {
	body := strings.Join(records, "")
	head := fmt.Sprintf("PUT / HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n", host, len(body))
	s, l = newSession(t, sessionOptions{serverName: host}), k.dial(t, newDice(0), host, 443)
	l.shakeHands(s)
	s.write(typeData, []byte(head), 0)
	l.send(s.take(), false)
	l.reply(nil)
	starts = []int{len(l.sent)}
	for _, record := range records {
		s.write(typeData, []byte(record), 0)
		l.queue(s.take())
		starts = append(starts, len(l.sent))
	}
	return l, s, head + strings.ReplaceAll(body, inBody.placeholder, inBody.value), starts
}

func TestASearchedBodyIsNotKept(t *testing.T) {
	k := newKernel(t)
	k.bind(t, []*secret{inBody})
	l, s, want, starts := startSearchedBody(t, k, append(slices.Repeat([]string{stretch}, 20), inBody.placeholder)...)
	l.flight(starts...)
	if got, pages := string(l.read(s)), k.podState(t).Pages; got != want || pages > 2 {
		t.Errorf("%d pages are kept, and the server's text differs %s; %s", pages, difference(got, want), l)
	}
}

// The first packet is held for the rest of a tag, or of a record whose end has been moved.
func TestAHeldPacketWithASkippedStretchIsAcknowledgedAndSwapped(t *testing.T) {
	const headerSize, trailerSize = 5, 17
	first, rest := inBody.placeholder[:12], inBody.placeholder[12:]
	k := newKernel(t)
	k.bind(t, []*secret{inBody})
	for name, c := range map[string]struct {
		records []string
		packet  int
	}{
		"in a tag":          {[]string{stretch + first, rest}, headerSize + len(stretch) + 3},
		"in a moved record": {[]string{stretch, first, rest + stretch}, 3*headerSize + len(stretch+first) + 2*trailerSize + len(rest) - 1},
	} {
		t.Run(name, func(t *testing.T) {
			l, s, want, starts := startSearchedBody(t, k, c.records...)
			l.flight(starts[0], starts[0]+c.packet)
			l.flight(starts[0], starts[0]+c.packet)
			if l.left[starts[0]] || k.connection(t, l.flow).Debt.IsOpen == 0 {
				t.Errorf("the packet was not held and acknowledged; %s", l)
			}
			l.flight(starts[0]+c.packet, len(l.sent))
			l.send(nil, false)
			if got := string(l.read(s)); got != want {
				t.Errorf("the server's text differs %s; %s", difference(got, want), l)
			}
		})
	}
}
