package hooks

import (
	"slices"

	"getkloak.io/kloak/bpf"
)

var (
	evpPKeyDerive     = function("EVP_PKEY_derive")
	cipherEngine      = function("ENGINE_get_cipher_engine")
	evpCipherInitEx   = function("EVP_CipherInit_ex")
	opensslInitCrypto = function("OPENSSL_init_crypto")
)

// An error of OpenSSL 1.1 names its function by a number, which is part of the API.
const (
	evpFPKeyDerive   = 153
	evpFCipherInitEx = 123
)

// findOpenSSL1 gives nil unless it finds both hooks of OpenSSL 1.1.
func findOpenSSL1(f *image) *Stack {
	derive, cipher := evpPKeyDerive.in(f), cipherEngine.in(f)
	if opensslInitCrypto.in(f) == nil || derive == nil || cipher == nil {
		// 1.0 has no init.c, and 3.0 no pmeth_fn.c.
		source := f.findWhole("crypto/evp/pmeth_fn.c\x00")
		if source == nil || !f.has("crypto/init.c\x00") {
			return nil
		}
		derive, cipher = f.functionsRaising(source, evpFPKeyDerive), f.strippedCipherEngine()
	} else if init := evpCipherInitEx.in(f); init != nil && f.referencesIn(f.body(init[0]), f.addressesIn(f.body(cipher[0]))) != nil {
		// The caller takes the table itself: link-time optimisation has left the hook with no calls.
		return nil
	}
	stack := &Stack{Name: "OpenSSL 1.1"}
	if stack.add(f, bpf.KeysHookKindHOOK_OPENSSL1DERIVE, string(evpPKeyDerive), derive...) &&
		stack.add(f, bpf.KeysHookKindHOOK_OPENSSL1CIPHER, string(cipherEngine), cipher...) {
		return stack
	}
	return nil
}

// strippedCipherEngine finds ENGINE_get_cipher_engine, which raises no error. Of the functions that
// EVP_CipherInit_ex calls, it alone does no more than load an address, of a table, and jump on.
func (f *image) strippedCipherEngine() (starts []uint64) {
	const callersMax, sizeMax = 4, 48
	callers := f.functionsRaising(f.findWhole("crypto/evp/evp_enc.c\x00"), evpFCipherInitEx)
	for _, caller := range callers[:min(len(callers), callersMax)] {
		starts = append(starts, slices.DeleteFunc(f.callees(caller), func(callee uint64) bool {
			body := f.body(callee)
			_, calls := f.arch.nextCall(callee, body.data)
			return len(body.data) > sizeMax || calls || f.addressesIn(body) == nil
		})...)
	}
	return starts
}
