package guards_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

// streamAfter sends a plain request and then other records, and returns what the server read of those.
func (s story) streamAfter(t *testing.T, sink *testnet.Sink, records ...string) string {
	t.Helper()
	conn := s.dial(t)
	testnet.Must(t, conn.Send(s.request()))
	conn.Wire.WaitAcknowledged(t)
	// A reset is a fair answer.
	_, _ = conn.Send(records...), conn.CloseWrite()
	rest, swapped := strings.CutPrefix(sink.Next(t), strings.Replace(s.request(), s.Placeholder, s.Value, 1))
	if !swapped {
		t.Fatalf("the plain request was not swapped: %q", rest)
	}
	return rest
}

// In each, some server would take the line with the credential for a body, or for another site's.
func TestAmbiguousHTTPGetsNoValue(t *testing.T) {
	t.Parallel()
	s, sink := newSinkStory(t, 1<<20)
	const post, next = "POST / HTTP/1.1\r\nHost: $HOST\r\n", "GET / HTTP/1.1\r\nHost: $HOST\r\n$AUTH\r\n\r\n"
	for name, text := range map[string]string{
		"request inside a body":         post + "Content-Length: 500\r\n\r\n" + next,
		"request inside a chunk":        post + "Transfer-Encoding: chunked\r\n\r\n1f4\r\n" + next,
		"length and chunks":             post + "Content-Length: 500\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" + next,
		"chunks and length":             post + "Transfer-Encoding: chunked\r\nContent-Length: 0\r\n\r\n" + next,
		"two lengths":                   post + "Content-Length: 500\r\nContent-Length: 0\r\n\r\n" + next,
		"two lengths, the first zero":   post + "Content-Length: 0\r\nContent-Length: 500\r\n\r\n" + next,
		"list of lengths":               post + "Content-Length: 0, 500\r\n\r\n" + next,
		"signed length":                 post + "Content-Length: +500\r\n\r\n" + next,
		"length that wraps 32 bits":     post + "Content-Length: 4294967296\r\n\r\n" + next,
		"length that wraps 64 bits":     post + "Content-Length: 18446744073709551616\r\n\r\n" + next,
		"chunk size with a gap":         post + "Transfer-Encoding: chunked\r\n\r\n0 0\r\n\r\n" + next,
		"chunk size that wraps":         post + "Transfer-Encoding: chunked\r\n\r\n10000000000000000\r\n\r\n" + next,
		"space before the colon":        post + "Content-Length : 500\r\n\r\n" + next,
		"unknown coding":                post + "Transfer-Encoding: gzip\r\n\r\n" + next,
		"chunks that are not last":      post + "Transfer-Encoding: chunked, gzip\r\n\r\n0\r\n\r\n" + next,
		"chunks in HTTP/1.0":            "POST / HTTP/1.0\r\nHost: $HOST\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" + next,
		"bare line feed":                post + "X-Note: a\n$AUTH\r\n\r\n",
		"bare carriage return":          post + "X-Note: a\r$AUTH\r\n\r\n",
		"folded line":                   post + "X-Note: a\r\n $AUTH\r\n\r\n",
		"trailer":                       post + "Transfer-Encoding: chunked\r\n\r\n0\r\n$AUTH\r\n\r\n",
		"after CONNECT":                 "CONNECT site.test:80 HTTP/1.1\r\nHost: $HOST\r\n\r\n" + next,
		"after Upgrade":                 post + "Connection: upgrade\r\nUpgrade: websocket\r\n\r\n" + next,
		"another site in the target":    "GET https://site.test/ HTTP/1.1\r\nHost: $HOST\r\n$AUTH\r\n\r\n",
		"another Host first":            "GET / HTTP/1.1\r\nHost: site.test\r\nHost: $HOST\r\n$AUTH\r\n\r\n",
		"another Host second":           post + "Host: site.test\r\n$AUTH\r\n\r\n",
		"another Host after it":         post + "$AUTH\r\nHost: site.test\r\n\r\n",
		"only another Host, after it":   "GET / HTTP/1.1\r\n$AUTH\r\nHost: site.test\r\n\r\n",
		"our host as a Host's userinfo": "GET / HTTP/1.1\r\nHost: $HOST:1@site.test\r\n$AUTH\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			text = strings.NewReplacer("$HOST", s.server.Name, "$AUTH", s.bearer()).Replace(text)
			if got := s.streamAfter(t, sink, text); holdsPartOf(got, s.Value) {
				t.Errorf("the server read %q", got)
			}
		})
	}
}

func TestAnotherHostInALaterRecordIsNeverCompleted(t *testing.T) {
	t.Parallel()
	s, sink := newSinkStory(t, 1<<20)
	got := s.streamAfter(t, sink, "GET / HTTP/1.1\r\n"+s.bearer()+"\r\n", "Host: site.test\r\n\r\n")
	if holdsPartOf(got, s.Value) && strings.Contains(got, "site.test") {
		t.Errorf("the server read %q", got)
	}
}

// Once the server's HPACK table holds the value, one byte stands for it.
func TestATableEntryDoesNotServeAnotherSite(t *testing.T) {
	for name, block := range map[string]func(s story) []byte{
		"another authority": func(story) []byte { return append(testnet.PseudoHeaders("site.test"), testnet.NewestEntry) },
		"another host field": func(s story) []byte {
			return slices.Concat(testnet.PseudoHeaders(s.server.Name), []byte{testnet.NewestEntry},
				testnet.Literal(testnet.NotIndexed, false, "host", "site.test"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStory(t)
			conn := s.dialWithValueInTable(t)

			err := conn.Exchange(0, block(s))
			if !errors.Is(err, syscall.ECONNRESET) || holdsPartOf(fmt.Sprint(s.server.Take()), s.Value) {
				t.Errorf("the request was not reset: %v", err)
			}
		})
	}
}

func TestAmbiguousHTTP2GetsNoValue(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	field := func(name, value string) []byte { return testnet.Literal(testnet.NotIndexed, false, name, value) }
	own, other := testnet.PseudoHeaders(s.server.Name), testnet.PseudoHeaders("site.test")
	none, credential := own[:3], field("authorization", "Bearer "+s.Placeholder)
	for name, fields := range map[string][][]byte{
		"another authority":            {other, credential},
		"another authority, then ours": {other, field("host", s.server.Name), credential},
		"another host field":           {own, field("host", "site.test"), credential},
		"another host field after it":  {own, credential, field("host", "site.test")},
		"only another host, after it":  {none, credential, field("host", "site.test")},
		"no host":                      {none, credential},
	} {
		t.Run(name, func(t *testing.T) {
			conn := s.pod.DialHTTP2(t, s.server)
			testnet.Must(t, conn.Exchange(0, slices.Concat(own, credential)))
			s.wantValue(t)
			// A reset is a fair answer.
			_ = conn.Exchange(0, fields...)
			if got := s.server.Take(); holdsPartOf(fmt.Sprint(got), s.Value) {
				t.Errorf("the server received the value with the host %q", got[0].Host)
			}
		})
	}
}
