package hooks

import (
	"slices"

	"getkloak.io/kloak/bpf"
)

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

func findBoringSSL(f *image) *Stack {
	expand, prf := hkdfExpand.in(f), tls1PRF.in(f)
	source := f.findWhole(boringHKDFSource)
	if expand == nil && source == nil {
		return nil
	}
	// Under rustls only the primitives are used, and rustls has hooks of its own.
	if f.has(rustlsSource) && !f.has("/ssl/tls13_enc.cc") {
		return nil
	}
	if expand == nil {
		expand = f.functionsAround(slices.DeleteFunc(f.references(source), func(place uint64) bool {
			const reach = 24
			return !f.arch.setsArgument(slice(f.code(place-reach), 0, 2*reach), outputTooLarge)
		}))
	}
	if prf == nil {
		prf = f.calleesAfter(f.references(f.find("key expansion\x00")))
	}

	stack := &Stack{Name: "BoringSSL or AWS-LC"}
	tls13 := stack.add(f, bpf.KeysHookKindHOOK_BORINGSSL_HKDF, string(hkdfExpand), expand...)
	tls12 := stack.add(f, bpf.KeysHookKindHOOK_BORINGSSL_PRF, string(tls1PRF), prf...)
	return stack.noteVersions(tls13, tls12)
}
