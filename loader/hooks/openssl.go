package hooks

import "getkloak.io/kloak/bpf"

var (
	evpKDFDerive    = function("EVP_KDF_derive")
	evpKDFCtxNew    = function("EVP_KDF_CTX_new")
	evpPKeyDerive   = function("EVP_PKEY_derive")
	cipherEngine    = function("ENGINE_get_cipher_engine")
	opensslInitOnce = function("OPENSSL_init_crypto")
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
	if opensslInitOnce.in(f) != nil && evpPKeyDerive.in(f) != nil && cipherEngine.in(f) != nil {
		stack.Name = "OpenSSL 1.1"
		stack.add(f, bpf.KeysHookKindHOOK_OPENSSL1DERIVE, string(evpPKeyDerive), evpPKeyDerive.in(f)...)
		stack.add(f, bpf.KeysHookKindHOOK_OPENSSL1CIPHER, string(cipherEngine), cipherEngine.in(f)...)
		return stack
	}

	// This is in libcrypto's version.c, so not in a program that only links to it.
	if !f.has("OPENSSLDIR: \"") && !f.has("kdf_tls1_prf_derive\x00") {
		return nil
	}
	tls13 := stack.add(f, kdf, "kdf_tls1_3_derive", f.functionsNamed("kdf_tls1_3_derive")...)
	tls12 := stack.add(f, kdf, "kdf_tls1_prf_derive", f.functionsNamed("kdf_tls1_prf_derive")...)
	if !tls13 && !tls12 {
		if f.has(boringHKDFSource) {
			return nil
		}
		stack.Note = "it is older than 1.1, or older than 3.0 and stripped; link to a shared or a newer OpenSSL"
		return stack
	}
	return stack.noteVersions(tls13, tls12)
}
