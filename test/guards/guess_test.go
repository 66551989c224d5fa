package guards_test

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

// A request with the start of the value and the pod's own ending would test a guess at the rest.
func TestAPartialPlaceholderCompletesNoRequest(t *testing.T) {
	for name, cutRecord := range map[string]bool{"in two segments": false, "in two records": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStory(t)
			for _, kept := range []int{1, 7, 8, 9, 20, len(s.Placeholder) - 1} {
				token := s.Placeholder[:kept] + strings.Repeat("0", len(s.Placeholder)-kept)
				request := s.server.Get("Authorization: Bearer " + token)
				conn, cut := s.dial(t), strings.Index(request, token)+kept
				records := []string{request[:cut], request[cut:]}
				if !cutRecord {
					const recordHeader = 5
					records, conn.Wire.Cut = []string{request}, testnet.At(recordHeader+cut)
				}
				err := conn.Exchange(records...)
				if err != nil && !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.EPIPE) {
					t.Errorf("with %d letters: %v, want an answer or a reset", kept, err)
				}
				for _, got := range s.server.Take() {
					if got := got.Header.Get("Authorization"); got != "Bearer "+token {
						t.Errorf("with %d letters the server received %q", kept, got)
					}
				}
			}
			s.wantServed(t, s.dial(t))
		})
	}
}

func TestAnAlteredPlaceholderInOneSegmentPassesUnchanged(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	conn := s.dial(t)
	for i := range s.Placeholder {
		for _, token := range []string{s.Placeholder[:i] + "0" + s.Placeholder[i+1:], s.Placeholder[:i] + "0"} {
			testnet.Must(t, conn.Exchange(s.server.Get("Authorization: Bearer "+token)))
			if got := s.server.Only(t).Header.Get("Authorization"); got != "Bearer "+token {
				t.Fatalf("sent %s, and the server received %q", token, got)
			}
		}
	}
	s.pod.WantCounted(t, "placeholder_altered")
	s.wantServed(t, conn)
}

// Whether a server accepts a record that ends inside a value can depend on that part of it.
func TestNoServerReadsARecordWithAPartOfANewValue(t *testing.T) {
	t.Parallel()
	s, sink := newSinkStory(t, 1)
	request := s.request()
	for letters := 1; letters < len(s.Placeholder); letters++ {
		cut := strings.Index(request, s.Placeholder) + letters
		testnet.Must(t, s.dial(t).Send(request[:cut], request[cut:]))
		if first := sink.Next(t); !strings.HasSuffix(first, s.Value) {
			t.Fatalf("cut after %d letters, the first record is %q", letters, first)
		}
	}
}

func TestAnUnsafeCutFailsItsConnectionAndNoOther(t *testing.T) {
	t.Parallel()
	const attempts, recordHeader = 100, 5
	s := newStory(t)
	open, request := s.dial(t), s.request()
	cut := strings.Index(request, s.Placeholder) + 12
	for range attempts {
		// Once its header has left, a record cannot be lengthened.
		conn := s.dial(t)
		conn.Wire.Cut = testnet.At(recordHeader)
		if err := conn.Exchange(request[:cut], request[cut:]); err == nil || len(s.server.Take()) > 0 {
			t.Fatalf("the request was completed: %v", err)
		}
	}
	if got := s.pod.Count(t, "unsafe_cut"); got != attempts {
		t.Errorf("%d unsafe cuts were counted, want %d", got, attempts)
	}
	for _, conn := range []*testnet.Conn{open, s.dial(t)} {
		testnet.Must(t, conn.Exchange(request[:cut], request[cut:]))
		s.wantValue(t)
	}
}

// A client does this when its time runs out between two records.
func TestARequestThatIsGivenUpIsResetAndBlamesNoPlaceholder(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	for _, end := range []func(*testnet.Conn) error{(*testnet.Conn).CloseWrite, func(c *testnet.Conn) error { return c.Wire.CloseWrite() }} {
		conn, resets := s.dial(t), s.pod.Count(t, "connection_reset")
		testnet.Must(t, errors.Join(conn.Send(strings.TrimSuffix(s.request(), "\r\n")), end(conn)))
		testnet.Eventually(t, "the reset", func() bool { return s.pod.Count(t, "connection_reset") > resets })
	}
	if requests, blamed := len(s.server.Take()), s.pod.Count(t, "placeholder_altered"); requests > 0 || blamed > 0 {
		t.Errorf("the server got %d requests, and %d placeholders were said to be altered", requests, blamed)
	}
}
