package swap_test

import (
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/clients"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// stream is a response that a reader is getting, and that goes on only when the test says so.
type stream struct {
	parts  chan string
	reader *exec.Cmd
	output io.Reader
}

func (s echoStory) openStream(t *testing.T, reader clients.Reader) stream {
	t.Helper()
	parts := make(chan string, 1)
	cmd := reader.Command(s.pod.Pod, "Bearer "+s.Placeholder, s.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for {
			select {
			case part, more := <-parts:
				if !more {
					return
				}
				flush(w, part)
			case <-r.Context().Done():
				return
			}
		}
	})))
	output, err := cmd.StdoutPipe()
	testnet.Must(t, err)
	testnet.Must(t, cmd.Start())
	limit := time.AfterFunc(testnet.Patience, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() { limit.Stop() })
	return stream{parts, cmd, output}
}

// pass has the server send a part, and waits until the reader has shown it.
func (s stream) pass(t *testing.T, sent, shown string) {
	t.Helper()
	s.parts <- sent
	got := make([]byte, len(shown))
	length, _ := io.ReadFull(s.output, got)
	wantText(t, "the stream's next part", string(got[:length]), shown)
}

// end gives the rest of what the reader prints, and how it exits.
func (s stream) end(t *testing.T) (string, error) {
	t.Helper()
	close(s.parts)
	rest, err := io.ReadAll(s.output)
	testnet.Must(t, err)
	return string(rest), s.reader.Wait()
}

// An event that was held until more came would stop this test, since nothing more is sent.
func TestNoEventOfAStreamIsDelayed(t *testing.T) {
	test := func(t *testing.T, s echoStory, reader clients.Reader) {
		counted, events := s.pod.Count(t, "masked"), s.openStream(t, reader)
		events.pass(t, "data: "+s.Value+"\n\n", "data: "+s.Placeholder+"\n\n")
		for _, part := range []string{":", "\n\n", "data: " + s.Value[:tokenSize-1], "\n\n", "data: " + s.Value[:1], "\n\n"} {
			events.pass(t, part, part)
		}
		events.pass(t, "data: "+s.Value, "data: "+s.Placeholder)
		for size := 1; size < 40*kib; size *= 3 {
			event := "\n\ndata: " + filler(size)
			events.pass(t, event, event)
		}
		rest, err := events.end(t)
		testnet.Must(t, err)
		want(t, "the stream's end", strings.TrimSpace(rest), "200")
		s.wantSwapped(t, 1)
		s.wantMasked(t, counted, echo{inBody: 2})
	}
	t.Run("start", func(t *testing.T) { eachReader(t, clients.Readers, dataplane.Spec{}, test) })
	t.Run("all", func(t *testing.T) { eachReader(t, curls, dataplane.Spec{Mask: secrets.MaskAll}, test) })
}

func TestAStreamThatPausesInsideTheValueIsBroken(t *testing.T) {
	eachReader(t, clients.Readers, dataplane.Spec{}, func(t *testing.T, s echoStory, reader clients.Reader) {
		const half = tokenSize / 2
		counted, events := s.pod.Count(t, "unmaskable_echo"), s.openStream(t, reader)
		events.pass(t, "data: "+s.Value[:half], "data: "+s.Value[:half])
		events.parts <- s.Value[half:] + "\n\n"
		rest, err := events.end(t)
		if exit, failed := err.(*exec.ExitError); !failed || !exit.Exited() {
			t.Errorf("the reader ended with %v, want it to fail by itself", err)
		}
		if strings.HasPrefix(rest, s.Value[half:half+1]) || strings.Contains(rest, s.Value[tokenSize-8:]) {
			t.Errorf("the reader went on to show %q", rest)
		}
		s.wantSwapped(t, 1)
		want(t, "the count of unmaskable echoes", s.pod.Count(t, "unmaskable_echo")-counted, 1)
	})
}
