package swap_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"getkloak.io/kloak/test/clients"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

var echoesUnderFaults = slices.Concat(sweep(refusal)[12:], usualEchoes[1:5], []echo{{status: http.StatusBadGateway, inBody: 3, before: 10 * kib}})

func TestEchoesAreMaskedOnALossyPath(t *testing.T) {
	eachCipher(t, func(t *testing.T, options testnet.ServerOptions) {
		s, stats := bindOnPath(t, options, testnet.Path{Loss: 0.02, Reorder: 0.05, Duplicate: 0.05, Seed: uint64(options.TLS) + uint64(len(options.Cipher))})
		s.with(t, curls, func(t *testing.T, reader clients.Reader) { s.read(t, reader, echoesUnderFaults...) })
		want(t, "each kind of fault", min(stats.Lost.Load(), stats.Reordered.Load(), stats.Duplicated.Load()) > 0, true)
	})
}

// The pod's own firewall drops packets that have been masked, so the server resends the value.
func TestAResendOfAMaskedPacketIsMasked(t *testing.T) {
	eachCipher(t, func(t *testing.T, options testnet.ServerOptions) {
		s, _ := bindOnPath(t, options, testnet.Path{})
		testnet.Must(t, s.pod.Nft("table inet loss { chain in { type filter hook input priority 0; tcp sport 443 meta length > 150 numgen inc mod 3 == 2 counter drop; }; }"))
		s.with(t, curls, func(t *testing.T, reader clients.Reader) {
			s.read(t, reader, refusal, refusal, refusal, echo{status: http.StatusUnauthorized, inBody: 8, before: 300, after: 2 * kib})
		})
		rules := testnet.Output(t, exec.Command("ip", "netns", "exec", s.pod.Name, "nft", "list", "ruleset"))
		want(t, "that nothing was dropped", strings.Contains(rules, "counter packets 0 "), false)
	})
}

// The value lies in a full record, of which one packet is lost before Kloak has seen it.
func TestAnEchoIsMaskedInALargeRecordThatLosesAPacket(t *testing.T) {
	eachCipher(t, func(t *testing.T, options testnet.ServerOptions) {
		const mtu = 1500
		var untilLoss atomic.Int64
		options.Directives = "proxy_buffer_size 64k; proxy_buffers 4 64k;"
		s := bindEchoing(t, testnet.StartNginx, options, dataplane.Spec{})
		testnet.Must(t, s.pod.SetMTU(mtu))
		stats := s.pod.SetPath(t, testnet.Path{Filter: func(packet []byte) bool { return len(packet) < mtu || untilLoss.Add(-1) != 0 }})
		answer := echo{status: http.StatusBadRequest, inBody: 1, before: 6 * kib, after: 40 * kib}
		// Without the status this may be a download, which must not wait for the gap to close.
		t.Run("the status", func(t *testing.T) {
			untilLoss.Store(1)
			output, err := curls[0].Command(s.pod.Pod, "Bearer "+s.Placeholder, s.serve(answer)).Output()
			s.wantSwapped(t, 1)
			want(t, "that the client saw the value", strings.Contains(string(output), s.Value), false)
			want(t, "that the client failed", err != nil, s.pod.Count(t, "unmaskable_echo") == 1)
			want(t, "that the client saw the placeholder", strings.Contains(string(output), s.Placeholder), err == nil)
		})
		for _, nth := range []int64{2, 4, 8, 11, 14} {
			t.Run(fmt.Sprint("packet ", nth), func(t *testing.T) {
				s.server.Take()
				untilLoss.Store(nth)
				lost := stats.Lost.Load()
				s.read(t, curls[0], answer)
				want(t, "the number of lost packets", stats.Lost.Load()-lost, 1)
			})
		}
	})
}
