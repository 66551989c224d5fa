package guards_test

import (
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"

	"getkloak.io/kloak/bpf"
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
func TestRejectedCutRecordsTurnCutSwapsOff(t *testing.T) {
	t.Parallel()
	const allowed = int(bpf.StateSecretLimitCUT_STRIKES_MAX)
	s, sink := newSinkStory(t, 1)
	readOf := func(record string) string {
		conn := s.dial(t)
		testnet.Must(t, conn.Send(record))
		_, _ = io.Copy(io.Discard, conn)
		return sink.Next(t)
	}
	request, guesses := s.request(), 0
	for range 3 * allowed {
		if holdsPartOf(readOf(request[:strings.Index(request, s.Placeholder)+12]), s.Value) {
			guesses++
		}
	}
	if guesses == 0 || guesses > allowed {
		t.Errorf("%d records held a part of the value, want 1 to %d", guesses, allowed)
	}
	s.pod.WantCounted(t, "cut_swaps_off")
	if !strings.Contains(readOf(request), s.Value) {
		t.Error("a whole placeholder is no longer swapped")
	}
}

// The server answers each of these, as it can be made to answer a wrong guess before it rejects it.
func TestAnsweredCutsAreLimitedToo(t *testing.T) {
	t.Parallel()
	const allowed, recordHeader = int(bpf.StateSecretLimitBLIND_CUTS_MAX), 5
	s := newStory(t)
	request := s.request()
	cut := strings.Index(request, s.Placeholder) + 12
	for i := range allowed + 3 {
		conn, want := s.dial(t), s.Value
		if i >= allowed {
			want = s.Placeholder
		}
		// Once its header has left, a record cannot be lengthened.
		conn.Wire.Cut = testnet.At(recordHeader)
		testnet.Must(t, conn.Exchange(request[:cut], request[cut:]))
		if got := s.server.Only(t).Header.Get("Authorization"); got != "Bearer "+want {
			t.Fatalf("on connection %d the server received %q, want %q", i, got, want)
		}
	}
	s.pod.WantCounted(t, "cut_swaps_off")
	s.wantServed(t, s.dial(t))
}
