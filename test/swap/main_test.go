// Package swap_test sends placeholders from real clients to real servers, and checks what arrived.
package swap_test

import (
	"crypto/tls"
	"fmt"
	"testing"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func TestMain(m *testing.M) { testnet.Main(m, dataplane.Install) }

type startServer func(testing.TB, testnet.Host, testnet.ServerOptions) *testnet.Server

var (
	servers      = map[string]startServer{"go": testnet.StartGo, "nginx": testnet.StartNginx}
	tlsVersions  = map[string]uint16{"tls1.2": tls.VersionTLS12, "tls1.3": tls.VersionTLS13}
	ciphers      = []testnet.Cipher{testnet.AES128, testnet.AES256, testnet.ChaCha20}
	families     = []testnet.Family{testnet.IPv4, testnet.IPv6}
	curlVersions = []string{"--http1.1", "--http2"}
)

// story is a pod that is bound to a secret, and the server that the secret is meant for.
type story struct {
	pod    *dataplane.Pod
	server *testnet.Server
	*dataplane.Secret
}

// bind makes the pod and the secret. The secret's host is the server's unless the spec names others.
func bind(t *testing.T, server *testnet.Server, spec dataplane.Spec) story {
	t.Helper()
	if spec.Hosts == "" {
		spec.Hosts = server.Name
	}
	secret := dataplane.NewSecret(t, spec)
	return story{dataplane.NewPod(t, secret), server, secret}
}

func goServer(t *testing.T) *testnet.Server {
	t.Helper()
	return testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{})
}

func nginx(t *testing.T, options testnet.ServerOptions) *testnet.Server {
	t.Helper()
	return testnet.StartNginx(t, testnet.NewHost(t), options)
}

func (s story) bearer() string { return "Authorization: Bearer " + s.Placeholder }

// request is an HTTP/1.1 request to the server that carries the placeholder.
func (s story) request() string { return s.server.Get(s.bearer()) }

func (s story) curl(t *testing.T, args ...string) {
	t.Helper()
	s.pod.Run(t, "curl", append([]string{"-fsS"}, args...)...)
}

// wantSwapped takes the server's requests: there must be count, each with the value as its token.
func (s story) wantSwapped(t *testing.T, count int) []testnet.Request {
	t.Helper()
	return wantTokens(t, s.server, s.Value, count)
}

func wantTokens(t *testing.T, server *testnet.Server, token string, count int) []testnet.Request {
	t.Helper()
	requests := server.Take()
	if len(requests) != count {
		t.Fatalf("%s received %d requests, want %d", server.Name, len(requests), count)
	}
	for i, request := range requests {
		if got := request.Header.Get("Authorization"); got != "Bearer "+token {
			t.Fatalf("request %d of %d to %s has %.200q, want the token %.200q", i+1, count, server.Name, got, token)
		}
	}
	return requests
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s is %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(wanted))
	}
}

func connections(requests []testnet.Request) int {
	seen := map[string]bool{}
	for _, request := range requests {
		seen[request.Client.String()] = true
	}
	return len(seen)
}

// eachCipher runs a test in parallel for every cipher of every version of TLS.
func eachCipher(t *testing.T, test func(*testing.T, testnet.ServerOptions)) {
	for name, version := range tlsVersions {
		for _, cipher := range ciphers {
			parallel(t, name+"/"+string(cipher), func(t *testing.T) {
				test(t, testnet.ServerOptions{TLS: version, Cipher: cipher})
			})
		}
	}
}

func parallel(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}
