package capture

import (
	"crypto/tls"
	"fmt"
	"slices"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

// Suite is a version of TLS and a cipher.
type Suite struct {
	TLS    uint16
	Cipher testnet.Cipher
}

// EachSuite runs a subtest for each suite but those listed, with options for a server that accepts
// no other.
func EachSuite(t *testing.T, except []Suite, test func(*testing.T, testnet.ServerOptions)) {
	for _, version := range []uint16{tls.VersionTLS13, tls.VersionTLS12} {
		for _, cipher := range []testnet.Cipher{testnet.AES128, testnet.AES256, testnet.ChaCha20} {
			if !slices.Contains(except, Suite{version, cipher}) {
				t.Run(fmt.Sprint(tls.VersionName(version), " ", cipher), func(t *testing.T) {
					test(t, testnet.ServerOptions{TLS: version, Cipher: cipher})
				})
			}
		}
	}
}
