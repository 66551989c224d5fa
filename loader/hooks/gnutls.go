package hooks

import "getkloak.io/kloak/bpf"

var (
	gnutlsHandshake = function("gnutls_handshake")
	gnutlsPRF       = function("_gnutls_prf_raw")
)

func findGnuTLS(f *image) *Stack {
	if gnutlsHandshake.in(f) == nil {
		return nil
	}
	// The key schedule does not go through the exported gnutls_hkdf_expand, but both end here.
	const expand = "wrap_nettle_hkdf_expand"
	stack := &Stack{Name: "GnuTLS"}
	tls13 := stack.add(f, bpf.KeysHookKindHOOK_GNUTLS_HKDF, expand, f.functionsNamed(expand)...)
	tls12 := stack.add(f, bpf.KeysHookKindHOOK_GNUTLS_PRF, string(gnutlsPRF), gnutlsPRF.in(f)...)
	return stack.noteVersions(tls13, tls12)
}
