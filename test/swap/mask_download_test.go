package swap_test

import (
	"crypto/tls"
	"net/http"
	"testing"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// Go's server sends a large body as one full record in each segment, which a shortcut passes. The
// kernel then notes few of the pod's acknowledgements, and needs them again for the echoes.
func TestEchoesAreMaskedBetweenDownloads(t *testing.T) {
	download := echo{inHeader: true, after: 3 << 20}
	paused := echo{status: http.StatusUnauthorized, inBody: 2, before: 40 * kib, after: kib, flushAt: 10}
	for name, options := range map[string]testnet.ServerOptions{
		"TLS 1.3":               {TLS: tls.VersionTLS13},
		"TLS 1.2":               {TLS: tls.VersionTLS12, Cipher: ciphers[0]},
		"TLS 1.2 with ChaCha20": {TLS: tls.VersionTLS12, Cipher: testnet.ChaCha20},
	} {
		parallel(t, name, func(t *testing.T) {
			s := bindEchoing(t, testnet.StartGo, options, dataplane.Spec{})
			s.read(t, curls[0], download, refusal, download, paused)

			s.server.Take()
			testnet.Must(t, s.pod.Nft("table inet loss { chain in { type filter hook input priority 0; tcp sport 443 meta length > 16000 numgen inc mod 50 == 49 drop; }; }"))
			s.read(t, curls[0], download, refusal, download, refusal)
		})
	}
}
