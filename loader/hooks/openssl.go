package hooks

import "getkloak.io/kloak/bpf"

var (
	evpKDFDerive = function("EVP_KDF_derive")
	evpKDFCtxNew = function("EVP_KDF_CTX_new")
)

// The hooks are in libcrypto, which exports what libssl calls.
func findOpenSSL(f *image) *Stack {
	stack := &Stack{Name: "OpenSSL"}
	const kdf = bpf.KeysHookKindHOOK_OPENSSL_KDF

	// Red Hat's 1.1.1 has another EVP_KDF_derive, which its libssl does not use.
	if evpKDFCtxNew.in(f) != nil && stack.add(f, kdf, string(evpKDFDerive), evpKDFDerive.in(f)...) {
		return stack
	}
	if hkdfExpand.in(f) != nil {
		return nil // a fork
	}
	if old := findOpenSSL1(f); old != nil {
		return old
	}

	// These are in libcrypto, so not in a program that only links to it.
	if !f.has("OPENSSLDIR: \"") && !f.has("kdf_tls1_prf_derive\x00") && !f.has("pmeth_fn.c\x00") {
		return nil
	}
	tls13 := stack.add(f, kdf, "kdf_tls1_3_derive", f.functionsNamed("kdf_tls1_3_derive")...)
	tls12 := stack.add(f, kdf, "kdf_tls1_prf_derive", f.functionsNamed("kdf_tls1_prf_derive")...)
	if !tls13 && !tls12 {
		if f.has(boringHKDFSource) {
			return nil
		}
		stack.Note = "it is older than 1.1, or is 1.1 built without engines or with link-time optimisation; link to a newer OpenSSL"
		return stack
	}
	return stack.noteVersions(tls13, tls12)
}
