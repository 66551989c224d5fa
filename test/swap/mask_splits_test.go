package swap_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"getkloak.io/kloak/test/clients"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

const smallMTU = 576

// sweep moves a quote through a packet of smallMTU, in steps that are shorter than the quote.
func sweep(e echo) (echoes []echo) {
	for e.before = 0; e.before < smallMTU; e.before += tokenSize - 7 {
		echoes = append(echoes, e)
	}
	return echoes
}

// bindOnPath has the server's packets cut to smallMTU, which only IPv4 allows.
func bindOnPath(t *testing.T, options testnet.ServerOptions, path testnet.Path) (echoStory, *testnet.PathStats) {
	t.Helper()
	s := bindEchoing(t, testnet.StartNginx, options, dataplane.Spec{})
	stats := s.pod.SetPath(t, path)
	testnet.Must(t, s.pod.SetMTU(smallMTU))
	return s, stats
}

// resendLate keeps a busy machine's pause inside the value from passing for the server's, which
// ends a hold once the server resends.
func (s echoStory) resendLate(t *testing.T) {
	t.Helper()
	testnet.Must(t, testnet.Servers.IP("route replace %s via 192.0.2.1 rto_min 5s", s.pod.IPv4))
}

func TestAnEchoThatPacketsSplitIsMasked(t *testing.T) {
	echoes := slices.Concat(sweep(refusal), sweep(echo{inBody: 1, after: 100, chunked: true}), usualEchoes[2:])
	eachCipher(t, func(t *testing.T, options testnet.ServerOptions) {
		var largest atomic.Int64
		s, _ := bindOnPath(t, options, testnet.Path{Filter: func(packet []byte) bool {
			largest.Store(max(largest.Load(), int64(len(packet))))
			return true
		}})
		s.with(t, curls, func(t *testing.T, reader clients.Reader) { s.read(t, reader, echoes...) })
		want(t, "the largest packet", largest.Load(), smallMTU)
	})
}

func TestAnEchoThatRecordsSplitIsMasked(t *testing.T) {
	eachCipher(t, func(t *testing.T, options testnet.ServerOptions) {
		options.Directives = fmt.Sprintf("ssl_buffer_size %d;", tokenSize-7)
		s := bindEchoing(t, testnet.StartNginx, options, dataplane.Spec{})
		s.resendLate(t)
		s.with(t, curls, func(t *testing.T, reader clients.Reader) {
			s.read(t, reader, refusal, echo{inHeader: true}, echo{inBody: 2, before: 5})
		})
	})
}

func TestAnEchoThatDataFramesOfOneRecordSplitIsMasked(t *testing.T) {
	t.Parallel()
	s := bindEchoing(t, testnet.StartNginx, testnet.ServerOptions{Directives: "http2_chunk_size 11;"}, dataplane.Spec{})
	s.read(t, curls[1], refusal, echo{inBody: 2, before: 5}, echo{inBody: 1, chunked: true})
}

func TestAnEchoThatTheServerFlushesInsideIsMasked(t *testing.T) {
	for name, e := range map[string]echo{
		"error":         refusal,
		"chunked error": {status: http.StatusUnauthorized, inBody: 1, before: 30, chunked: true},
		"sized body":    {inBody: 1, before: 30, after: 10},
	} {
		t.Run(name, func(t *testing.T) {
			var echoes []echo
			for _, e.flushAt = range []int{1, 7, 8, 20, tokenSize - 1} {
				echoes = append(echoes, e)
			}
			eachReader(t, curls, dataplane.Spec{}, func(t *testing.T, s echoStory, reader clients.Reader) {
				s.resendLate(t)
				s.read(t, reader, echoes...)
			})
		})
	}
}
