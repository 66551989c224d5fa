//go:build compat

package compat

import (
	"slices"
	"testing"

	"getkloak.io/kloak/loader/hooks"
	"getkloak.io/kloak/test/testnet"
)

func TestInspectNamesTheStack(t *testing.T) {
	for path, want := range map[string]struct {
		arch, stack string
		hooks       int
	}{
		tool("npm/node_modules/@oven/bun-linux-aarch64/bin/bun"): {"arm64", "BoringSSL or AWS-LC", 2},
		tool("java17/bin/java"):                                  {"amd64", hooks.JavaStack, 1},
		tool("openssl1/bin/curl"):                                {"amd64", "OpenSSL 1.1", 2},
		"/usr/bin/wget":                                          {"amd64", "GnuTLS", 2},
	} {
		report, err := hooks.Inspect(path)
		testnet.Must(t, err)
		stacks := report.Stacks
		for _, library := range report.Libraries {
			stacks = append(stacks, library.Stacks...)
		}
		if report.Arch != want.arch || !slices.ContainsFunc(stacks, func(s hooks.Stack) bool { return s.Name == want.stack && len(s.Hooks) == want.hooks }) {
			t.Errorf("%s is for %s and has %+v, want %v", path, report.Arch, stacks, want)
		}
	}
}
