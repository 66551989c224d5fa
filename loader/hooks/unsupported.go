package hooks

import "bytes"

const useAnother = "its keys cannot be captured; use a build with OpenSSL or GnuTLS"

// unsupported lists the stacks that have no hooks, each with a function that gives it away.
var unsupported = []struct {
	sign       symbol
	name, note string
}{
	{function("graal_create_isolate"), "GraalVM native image", "its TLS has no function that can be found by name"},
	{function("SSL_ImportFD"), "NSS", useAnother},
	{function("mbedtls_ssl_handshake"), "Mbed TLS", useAnother},
	{function("wolfSSL_connect"), "wolfSSL", useAnother},
}

func findUnsupported(f *image) (stacks []Stack) {
	for _, u := range unsupported {
		if u.sign.in(f) != nil {
			stacks = append(stacks, Stack{Name: u.name, Note: u.note})
		}
	}
	// It keeps the names of its errors when it is stripped.
	if f.has("S2N_ERR_BAD_MESSAGE\x00") {
		stacks = append(stacks, Stack{Name: "s2n-tls", Note: useAnother})
	}
	if len(f.sections) == 0 && bytes.Contains(f.data[:min(len(f.data), 1024)], []byte("UPX!")) {
		stacks = append(stacks, Stack{Name: "packed with UPX", Note: "code that is unpacked in memory takes no probe; unpack it with `upx -d`"})
	}
	return stacks
}
