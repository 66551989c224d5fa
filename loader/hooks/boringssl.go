package hooks

import "getkloak.io/kloak/bpf"

var (
	hkdfExpand = function("HKDF_expand")
	tls1PRF    = function("CRYPTO_tls1_prf")
)

const (
	// Errors name their source file, which ends in .c or .cc.inc.
	boringHKDFSource = "/hkdf/hkdf.c"
	// HKDF_R_OUTPUT_TOO_LARGE, the error that HKDF_expand alone in that file raises.
	outputTooLarge = 100
)

// findBoringSSL leaves out a copy that has no TLS and only does the arithmetic for another stack, as
// under rustls, Go and s2n-tls.
func findBoringSSL(f *image, hasOtherStack bool) *Stack {
	expand, prf := hkdfExpand.in(f), tls1PRF.in(f)
	source := f.findWhole(boringHKDFSource)
	if expand == nil && source == nil {
		return nil
	}
	if hasOtherStack && !f.has("/ssl/tls13_enc.cc") {
		return nil
	}
	if expand == nil {
		expand = f.functionsRaising(source, outputTooLarge)
	}
	if prf == nil {
		prf = f.calleesAfter(f.references(f.find("key expansion\x00")))
	}

	stack := &Stack{Name: "BoringSSL or AWS-LC"}
	tls13 := stack.add(f, bpf.KeysHookKindHOOK_BORINGSSL_HKDF, string(hkdfExpand), expand...)
	tls12 := stack.add(f, bpf.KeysHookKindHOOK_BORINGSSL_PRF, string(tls1PRF), prf...)
	return stack.noteVersions(tls13, tls12)
}
