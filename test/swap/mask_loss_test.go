package swap_test

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"getkloak.io/kloak/test/clients"
	"getkloak.io/kloak/test/testnet"
)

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
