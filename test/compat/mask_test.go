//go:build compat

package compat

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/test/compat/capture"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// quoteToken answers so that every client prints the token: git as the name of a branch.
func quoteToken(w http.ResponseWriter, r *http.Request) {
	branch := "refs/heads/" + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") + "/end"
	if r.Header.Get("Content-Type") == "application/grpc" {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("X-Grpc-Status", "0") // nginx makes a trailer of it
		_, _ = fmt.Fprintf(w, "\x00\x00\x00\x00%c%s", len(branch), branch)
		return
	}
	w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
	line := strings.Repeat("1", 40) + " " + branch + "\n"
	_, _ = fmt.Fprintf(w, "001e# service=git-upload-pack\n0000%04x%s0000", 4+len(line), line)
}

func (c client) wantMasked(t *testing.T, server *testnet.Server) {
	t.Helper()
	secret := dataplane.NewSecret(t, dataplane.Spec{Hosts: server.Name})
	pod := dataplane.NewPod(t, secret)
	server.Take()
	output := c.run(t, pod, server, secret.Placeholder)
	if header := server.Only(t).Header.Get("Authorization"); header != "Bearer "+secret.Value {
		t.Errorf("the server read %q, and the placeholder is %q", header, secret.Placeholder)
	}
	if strings.Contains(output, secret.Value) || !strings.Contains(output, "refs/heads/"+secret.Placeholder+"/end") {
		t.Errorf("the client printed %q, and the placeholder is %q", output, secret.Placeholder)
	}
	if count := pod.Count(t, "masked"); count != 1 {
		t.Errorf("%d maskings were counted, want 1", count)
	}
}

func TestAnEchoToEachClientIsMasked(t *testing.T) {
	for _, suite := range []capture.Suite{{TLS: tls.VersionTLS13, Cipher: testnet.ChaCha20}, {TLS: tls.VersionTLS12, Cipher: testnet.AES256}} {
		server := testnet.StartNginx(t, testnet.NewHost(t), testnet.ServerOptions{
			TLS: suite.TLS, Cipher: suite.Cipher, Handler: http.HandlerFunc(quoteToken),
			Directives: "add_trailer grpc-status $upstream_http_x_grpc_status;",
		})
		for _, c := range clients() {
			if !slices.Contains(c.lacks, suite) {
				t.Run(tls.VersionName(suite.TLS)+"/"+c.name, func(t *testing.T) { c.wantMasked(t, server) })
			}
		}
	}
}

func TestAnEchoToEachClientIsMaskedAfterAKeyUpdate(t *testing.T) {
	server := testnet.StartKeyUpdating(t, testnet.NewHost(t), http.HandlerFunc(quoteToken))
	for _, c := range clients() {
		if c.followsKeyUpdate() {
			t.Run(c.name, func(t *testing.T) { c.wantMasked(t, server) })
		}
	}
}
