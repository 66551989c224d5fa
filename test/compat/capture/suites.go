package capture

import (
	"crypto/tls"
	"fmt"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

// EachSuite runs a subtest for each version of TLS and each cipher, with an nginx that accepts only
// those.
func EachSuite(t *testing.T, test func(t *testing.T, server *testnet.Server, options testnet.ServerOptions)) {
	for _, version := range []uint16{tls.VersionTLS13, tls.VersionTLS12} {
		for _, cipher := range []testnet.Cipher{testnet.AES128, testnet.AES256, testnet.ChaCha20} {
			t.Run(fmt.Sprint(tls.VersionName(version), " ", cipher), func(t *testing.T) {
				options := testnet.ServerOptions{TLS: version, Cipher: cipher}
				test(t, testnet.StartNginx(t, testnet.NewHost(t), options), options)
			})
		}
	}
}
