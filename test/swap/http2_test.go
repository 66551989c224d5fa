package swap_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2/hpack"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// block is a request's header block, with the credential coded as told.
func (s story) block(credential []byte) []byte {
	return append(testnet.PseudoHeaders(s.server.Name), credential...)
}

func TestEveryCodingOfAHeader(t *testing.T) {
	for name, start := range servers {
		parallel(t, name, func(t *testing.T) {
			s := bind(t, start(t, testnet.NewHost(t), testnet.ServerOptions{}), dataplane.Spec{})
			conn, token := s.pod.DialHTTP2(t, s.server), "Bearer "+s.Placeholder
			for _, huffman := range []bool{false, true} {
				for _, kind := range []byte{testnet.NotIndexed, testnet.NeverIndexed, testnet.Indexed} {
					testnet.Must(t, conn.Exchange(0, s.block(testnet.Literal(kind, huffman, "authorization", token))))
					s.wantSwapped(t, 1)
				}
				testnet.Must(t, conn.Exchange(0, s.block([]byte{testnet.NewestEntry})))
				s.wantSwapped(t, 1)
			}
		})
	}
}

func TestAHeaderBlockCutAtEachOffset(t *testing.T) {
	for _, huffman := range []bool{false, true} {
		for _, padding := range []uint8{0, 9} {
			parallel(t, fmt.Sprint("huffman=", huffman, "/padding=", padding), func(t *testing.T) {
				s := bind(t, goServer(t), dataplane.Spec{})
				conn := s.pod.DialHTTP2(t, s.server)
				block := s.block(testnet.Literal(testnet.NotIndexed, huffman, "authorization", "Bearer "+s.Placeholder))
				for cut := 1; cut < len(block); cut++ {
					testnet.Must(t, conn.Exchange(padding, block[:cut], block[cut:]))
				}
				s.wantSwapped(t, len(block)-1)
			})
		}
	}
}

func TestAHuffmanCodedHeaderInTwoSegmentsCutAtEachOffset(t *testing.T) {
	t.Parallel()
	s := bind(t, nginx(t, testnet.ServerOptions{}), dataplane.Spec{})
	conn := s.pod.DialHTTP2(t, s.server)
	block := s.block(testnet.Literal(testnet.NotIndexed, true, "authorization", "Bearer "+s.Placeholder))
	const overhead = 5 + 9 + 17
	for cut := range len(block) + overhead {
		conn.Wire.Cut = testnet.At(cut)
		testnet.Must(t, conn.Exchange(0, block))
	}
	s.wantSwapped(t, len(block)+overhead)
}

// Each request adds an entry, so the credential is evicted and sent anew many times over.
func TestTheDynamicTableStaysInStep(t *testing.T) {
	for name, start := range servers {
		parallel(t, name, func(t *testing.T) {
			const count = 600
			s := bind(t, start(t, testnet.NewHost(t), testnet.ServerOptions{}), dataplane.Spec{})
			conn := s.pod.DialHTTP2(t, s.server)
			var block bytes.Buffer
			encoder := hpack.NewEncoder(&block)
			note := func(i int) string { return fmt.Sprint(i, strings.Repeat("n", i%150)) }
			for i := range count {
				block.Reset()
				if i%100 == 99 {
					encoder.SetMaxDynamicTableSize(uint32(i * 997 % 4096))
				}
				for field := range slices.Chunk([]string{
					":method", "GET", ":scheme", "https", ":authority", s.server.Name, ":path", "/",
					"authorization", "Bearer " + s.Placeholder, "x-note", note(i),
				}, 2) {
					testnet.Must(t, encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]}))
				}
				testnet.Must(t, conn.Exchange(0, block.Bytes()))
			}
			for i, request := range s.wantSwapped(t, count) {
				want(t, "the note", request.Header.Get("X-Note"), note(i))
			}
		})
	}
}

func TestManyStreamsAtOnce(t *testing.T) {
	t.Parallel()
	const count = 100
	s := bind(t, goServer(t), dataplane.Spec{In: "auth,body"})
	transport := s.pod.Transport(t, true)
	testnet.Must(t, s.send(transport, ""))
	s.wantSwapped(t, 1)

	errs := make(chan error)
	for range count {
		go func() { errs <- s.send(transport, s.Placeholder) }()
	}
	for range count {
		testnet.Must(t, <-errs)
	}
	requests := s.wantSwapped(t, count)
	want(t, "the number of connections", connections(requests), 1)
	for _, request := range requests {
		want(t, "the body", request.Body, s.Value)
	}
}

func TestABodyInTwoFramesCutAtEachOffset(t *testing.T) {
	for _, padding := range []uint8{0, 9} {
		parallel(t, fmt.Sprint("padding=", padding), func(t *testing.T) {
			s := bind(t, goServer(t), dataplane.Spec{In: "body"})
			conn, body := s.pod.DialHTTP2(t, s.server), "a="+s.Placeholder+"&b=c"
			for cut := range len(body) {
				testnet.Must(t, conn.Post(s.block(nil), padding, body[:cut], body[cut:]))
				want(t, fmt.Sprint("the body cut at ", cut), s.server.Only(t).Body, "a="+s.Value+"&b=c")
			}
		})
	}
}

// The credential stays in the table, ever further from its newest entry.
func TestATableOfOver4096Bytes(t *testing.T) {
	t.Parallel()
	const count, size = 2300, 64 << 10
	s := bind(t, testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{TableSize: size}), dataplane.Spec{})
	transport := s.pod.Transport(t, true)
	transport.HTTP2 = &http.HTTP2Config{MaxEncoderHeaderTableSize: size}
	for i := range count {
		request, err := http.NewRequest(http.MethodGet, s.server.URL("/"), nil)
		testnet.Must(t, err)
		request.Header = http.Header{"Authorization": {"Bearer " + s.Placeholder}, "X": {fmt.Sprint(i)}}
		response, err := transport.RoundTrip(request)
		testnet.Must(t, err)
		_, err = io.Copy(io.Discard, response.Body)
		testnet.Must(t, errors.Join(err, response.Body.Close()))
	}
	want(t, "the number of connections", connections(s.wantSwapped(t, count)), 1)

	want(t, "the use of stored entries", s.pages(t) >= 16, true)
	transport.CloseIdleConnections()
	s.waitForNoPages(t)
}

// pages counts what the pod's connections have stored beside their entries.
func (s story) pages(t *testing.T) int64 {
	t.Helper()
	var state bpf.StatePodState
	testnet.Must(t, dataplane.Loader.State().Map("pod_states").Lookup(uint64(s.pod.Info(t).ID), &state))
	return state.Pages
}

func (s story) waitForNoPages(t *testing.T) {
	t.Helper()
	testnet.Eventually(t, "the pod's pages to be freed", func() bool { return s.pages(t) == 0 })
}
