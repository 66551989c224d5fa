// Hooks: the functions through which a TLS library's traffic keys, or what they are made from,
// pass.
#pragma once

// A probe's cookie says which kind of function it is on. A hook that was found by what it refers
// to may be another function, so each kind checks that the arguments have the form it expects.
enum hook_kind {
	HOOK_GO_AES_GCM = 1,
	HOOK_GO_CHACHA20 = 2,
	HOOK_OPENSSL_KDF = 3,
	HOOK_OPENSSL1_DERIVE = 4,
	HOOK_OPENSSL1_CIPHER = 5,
	HOOK_BORINGSSL_HKDF = 6,
	HOOK_BORINGSSL_PRF = 7,
	HOOK_GNUTLS_HKDF = 8,
	HOOK_GNUTLS_PRF = 9,
	HOOK_RUSTLS_TLS13 = 10,
	HOOK_RUSTLS_TLS12 = 11,
	HOOK_JAVA_SIGNAL = 12,
};
