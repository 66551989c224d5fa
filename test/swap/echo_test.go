package swap_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"getkloak.io/kloak/test/clients"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

const kib = 1 << 10

// echo is a response that may quote the request's credential.
type echo struct {
	status int // 200 by default
	// inHeader quotes it in X-Echo, and inBody so many times, between before and after other bytes.
	inHeader      bool
	inBody        int
	before, after int
	chunked       bool // it has no Content-Length
	flushAt       int  // the server flushes this far into the body's first quote
	unsearched    bool // the quote lies where the policy does not look
}

// filler is text in which a byte that has moved shows.
func filler(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(strconv.Itoa(text.Len()) + ",")
	}
	return text.String()[:size]
}

func (e echo) body(credential string) string {
	return filler(e.before) + strings.Repeat(credential+"'", e.inBody) + filler(e.after)
}

func (e echo) quotes() int {
	switch {
	case e.unsearched:
		return 0
	case e.inHeader:
		return e.inBody + 1
	}
	return e.inBody
}

func (e echo) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	body := e.body(credential)
	if e.inHeader {
		w.Header().Set("X-Echo", "<"+credential+">")
	}
	if !e.chunked {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	w.WriteHeader(cmp.Or(e.status, http.StatusOK))
	if e.flushAt > 0 {
		flush(w, body[:e.before+e.flushAt])
		body = body[e.before+e.flushAt:]
	}
	flush(w, body)
}

// A write that fails shows at the client.
func flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

// echoStory is a story whose server answers as the test goes on to say.
type echoStory struct {
	story
	routes *sync.Map
}

func bindEchoing(t *testing.T, start startServer, options testnet.ServerOptions, spec dataplane.Spec) echoStory {
	t.Helper()
	routes := new(sync.Map)
	options.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler, _ := routes.Load(r.URL.Path)
		handler.(http.Handler).ServeHTTP(w, r)
	})
	options.Directives += "proxy_buffering off;"
	return echoStory{bind(t, start(t, testnet.NewHost(t), options), spec), routes}
}

// serve gives a URL at which the handler answers.
func (s echoStory) serve(handler http.Handler) string {
	path := "/" + dataplane.Token(8)
	s.routes.Store(path, handler)
	return s.server.URL(path)
}

func (s echoStory) serveAll(echoes []echo) (urls []string) {
	for _, e := range echoes {
		urls = append(urls, s.serve(e))
	}
	return urls
}

// read has a reader get the echoes. The server must receive the value each time, the reader must
// see the placeholder in its place, and each masking must be counted.
func (s echoStory) read(t *testing.T, reader clients.Reader, echoes ...echo) []testnet.Request {
	t.Helper()
	counted := s.pod.Count(t, "masked")
	output := testnet.Output(t, reader.Command(s.pod.Pod, "Bearer "+s.Placeholder, s.serveAll(echoes)...))
	requests := s.wantSwapped(t, len(echoes))
	want(t, "the HTTP version", requests[0].HTTP, reader.HTTP)
	wantShown(t, output, reader.HTTP, s.Secret, echoes...)
	s.wantMasked(t, counted, echoes...)
	return requests
}

func (s echoStory) wantMasked(t *testing.T, earlier uint64, echoes ...echo) {
	t.Helper()
	quotes := 0
	for _, e := range echoes {
		quotes += e.quotes()
	}
	want(t, "the count of maskings", int(s.pod.Count(t, "masked")-earlier), quotes)
}

// wantShown checks all that a reader printed.
func wantShown(t *testing.T, output string, version int, secret *dataplane.Secret, echoes ...echo) {
	t.Helper()
	for _, e := range echoes {
		shown := secret.Placeholder[:len(secret.Value)]
		if e.unsearched {
			shown = secret.Value
		}
		start := fmt.Sprintf("%s\n%d ", e.body(shown), cmp.Or(e.status, http.StatusOK))
		wantText(t, fmt.Sprintf("%+v", e), output[:min(len(start), len(output))], start)

		var header string
		header, output, _ = strings.Cut(output[len(start):], "\n")
		header = strings.TrimSuffix(header, "\r") // as curl gives an empty one
		switch {
		case !e.inHeader:
			want(t, "the header", header, "")
		case version == 1 || e.unsearched:
			want(t, "the header", header, "<"+shown+">")
		default:
			wantHuffmanMasked(t, header, secret)
		}
	}
	want(t, "the rest of the output", output, "")
}

// A Huffman-coded field keeps its size, and the placeholder's letters have longer codes.
func wantHuffmanMasked(t *testing.T, header string, secret *dataplane.Secret) {
	t.Helper()
	if !strings.HasPrefix(header, "<"+secret.Placeholder[:len(secret.Value)/2]) || !strings.HasSuffix(header, ">") {
		t.Errorf("the header is %.200q, want most of %.200q in brackets", header, secret.Placeholder)
	}
	const telling = 6
	for i := range len(secret.Value) - telling + 1 {
		if strings.Contains(header, secret.Value[i:i+telling]) {
			t.Fatalf("the header %.200q has the value's bytes from %d", header, i)
		}
	}
}

// wantText is want for long texts, and ends the test.
func wantText(t *testing.T, what, got, wanted string) {
	t.Helper()
	if got == wanted {
		return
	}
	same := 0
	for same < min(len(got), len(wanted)) && got[same] == wanted[same] {
		same++
	}
	t.Fatalf("%s has %.80q from byte %d, want %.80q", what, got[same:], same, wanted[same:])
}

// curls are the quickest readers to start, one for each version of HTTP.
var curls = clients.Readers[:2]

// eachReader gives each of the readers a story with each server.
func eachReader(t *testing.T, readers []clients.Reader, spec dataplane.Spec, test func(*testing.T, echoStory, clients.Reader)) {
	for name, start := range servers {
		parallel(t, name, func(t *testing.T) {
			s := bindEchoing(t, start, testnet.ServerOptions{}, spec)
			s.with(t, readers, func(t *testing.T, reader clients.Reader) { test(t, s, reader) })
		})
	}
}

func (s echoStory) with(t *testing.T, readers []clients.Reader, test func(*testing.T, clients.Reader)) {
	for _, reader := range readers {
		t.Run(reader.Name, func(t *testing.T) {
			s.server.Take()
			test(t, reader)
		})
	}
}
