//go:build compat

package compat

import (
	"testing"

	"getkloak.io/kloak/loader/hooks"
)

// Each file, with its libraries, has one stack. One with no hooks is not supported.
func TestInspectNamesTheStack(t *testing.T) {
	const debian = "/usr/lib/x86_64-linux-gnu/"
	npm := func(path string) string { return tool("npm/node_modules/" + path) }
	for _, want := range []struct {
		path, arch, stack string
		hooks             int
	}{
		{npm("@oven/bun-linux-aarch64/bin/bun"), "arm64", "BoringSSL or AWS-LC", 2},
		{tool("bin/go-boring"), "amd64", "Go crypto/tls", 3},
		{tool("java17/bin/java"), "amd64", hooks.JavaStack, 1},
		{tool("openssl1/bin/curl"), "amd64", "OpenSSL 1.1", 2},
		{"/usr/bin/wget", "amd64", "GnuTLS", 2},

		{tool("openssl1.0/bin/openssl"), "amd64", "OpenSSL", 0},
		{npm("@pnpm/linux-x64/pnpm"), "amd64", "OpenSSL", 0}, // 1.1.1 with link-time optimisation
		{tool("deno1/bin/deno"), "amd64", "rustls", 0},
		{npm("aws-crt/dist/bin/linux-x64-glibc/aws-crt-nodejs.node"), "amd64", "s2n-tls", 0},
		{debian + "libssl3.so", "amd64", "NSS", 0},
		{debian + "libmbedtls.so.14", "amd64", "Mbed TLS", 0},
		{debian + "libwolfssl.so.35", "amd64", "wolfSSL", 0},
		{tool("bin/c-packed"), "amd64", "packed with UPX", 0},
	} {
		report, err := hooks.Inspect(want.path)
		if err != nil {
			t.Error(err)
			continue
		}
		stacks := report.Stacks
		for _, library := range report.Libraries {
			stacks = append(stacks, library.Stacks...)
		}
		if len(stacks) != 1 || report.Arch != want.arch || stacks[0].Name != want.stack || len(stacks[0].Hooks) != want.hooks {
			t.Errorf("it is for %s and has %+v, want %v", report.Arch, stacks, want)
		} else if s := stacks[0]; s.Supported != (want.hooks > 0) || !s.Supported && s.Note == "" {
			t.Errorf("%s has %+v, want it supported if it has hooks, and a reason if not", want.path, s)
		}
	}
}
