//go:build compat

package compat

import (
	"crypto/tls"
	"net/http"
	"slices"
	"testing"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/test/compat/capture"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// The pod has no secret, so no key is taken out of its ring.
func TestTheServersKeyIsCapturedBeforeTheRequest(t *testing.T) {
	for _, c := range clients() {
		t.Run(c.name, func(t *testing.T) {
			pod := dataplane.NewPod(t)
			capture.EachSuite(t, c.lacks, func(t *testing.T, options testnet.ServerOptions) {
				keys := make(chan []bpf.StateKey, 1)
				options.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					keys <- capture.Keys(pod)
					emptyRepository(w, r)
				})
				// A ticket or HTTP/2's settings would have the client use the key before the answer does.
				options.HTTP1Only = slices.Contains(c.http, 1)
				options.Directives = "ssl_session_tickets off; ssl_conf_command Options -SessionTicket; ssl_conf_command NumTickets 0;"
				tap := capture.NewTap(t, testnet.StartNginx(t, testnet.NewHost(t), options), nil)
				c.runAt(t, pod, tap.URL, tap.Address, "none")
				tap.WantOpenedBy(t, <-keys)
			})
		})
	}
}

// followsKeyUpdate is whether the client speaks what [testnet.StartKeyUpdating] does.
func (c client) followsKeyUpdate() bool {
	return slices.Contains(c.http, 1) && !slices.Contains(c.lacks, capture.Suite{TLS: tls.VersionTLS13, Cipher: testnet.AES128})
}

func TestTheServersKeyIsCapturedAfterItsKeyUpdate(t *testing.T) {
	for _, c := range clients() {
		if !c.followsKeyUpdate() {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			pod := dataplane.NewPod(t)
			tap := capture.NewTap(t, testnet.StartKeyUpdating(t, testnet.NewHost(t), http.HandlerFunc(emptyRepository)), nil)
			c.runAt(t, pod, tap.URL, tap.Address, "none")
			if used := tap.WantOpened(t, pod); used.Server < 2 {
				t.Errorf("the server used %d keys, want the first and the updated one", used.Server)
			}
		})
	}
}
