// Package guards_test has a pod misbehave in each way that the data plane guards against, and checks
// that it learns nothing of a value, and sends none to a wrong place.
package guards_test

import (
	"bytes"
	"crypto/subtle"
	"crypto/tls"
	"strings"
	"testing"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func TestMain(m *testing.M) { testnet.Main(m, dataplane.Install) }

// story is a pod that is bound to a secret, and the server that the secret is meant for.
type story struct {
	pod    *dataplane.Pod
	server *testnet.Server
	*dataplane.Secret
}

func bind(t *testing.T, server *testnet.Server) story {
	t.Helper()
	secret := dataplane.NewSecret(t, dataplane.Spec{Hosts: server.Name})
	return story{dataplane.NewPod(t, secret), server, secret}
}

func newStory(t *testing.T, families ...testnet.Family) story {
	t.Helper()
	return bind(t, testnet.StartGo(t, testnet.NewHost(t, families...), testnet.ServerOptions{}))
}

// newSinkStory has a server that reports whatever it could read, complete or not.
func newSinkStory(t *testing.T, limit int64) (story, *testnet.Sink) {
	t.Helper()
	sink := testnet.StartSink(t, testnet.NewHost(t), limit)
	return bind(t, sink.Server), sink
}

func eachFamily(t *testing.T, test func(*testing.T, testnet.Family)) {
	t.Parallel()
	for _, family := range []testnet.Family{testnet.IPv4, testnet.IPv6} {
		t.Run(family.String(), func(t *testing.T) {
			t.Parallel()
			test(t, family)
		})
	}
}

func (s story) bearer() string { return "Authorization: Bearer " + s.Placeholder }

func (s story) request(headers ...string) string {
	return s.server.Get(append([]string{s.bearer()}, headers...)...)
}

// dial keeps the handshake's packets small, so that the request is the first large one.
func (s story) dial(t *testing.T) *testnet.Conn {
	t.Helper()
	return s.pod.DialTLS(t, s.server, func(config *tls.Config) { config.CurvePreferences = []tls.CurveID{tls.X25519} })
}

// wantServed shows that the data plane swaps for this pod, so that a guard was what stopped it.
func (s story) wantServed(t *testing.T, conn *testnet.Conn) {
	t.Helper()
	testnet.Must(t, conn.Exchange(s.request()))
	s.wantValue(t)
}

// dialWithValueInTable gives an HTTP/2 connection on which the server's newest table entry holds the value.
func (s story) dialWithValueInTable(t *testing.T) *testnet.HTTP2Conn {
	t.Helper()
	conn := s.pod.DialHTTP2(t, s.server)
	credential := testnet.Literal(testnet.Indexed, true, "authorization", "Bearer "+s.Placeholder)
	testnet.Must(t, conn.Exchange(0, append(testnet.PseudoHeaders(s.server.Name), credential...)))
	s.wantValue(t)
	return conn
}

func (s story) wantValue(t *testing.T) {
	t.Helper()
	if got := s.server.Only(t).Header.Get("Authorization"); got != "Bearer "+s.Value {
		t.Fatalf("the server received %q, want the value", got)
	}
}

// patched is what the placeholder's ciphertext becomes, given that the last thing written to a
// TLS 1.3 connection was this request, in one record. The pod could decrypt it.
func (s story) patched(conn *testnet.Conn, request string) []byte {
	const contentTypeAndTag = 1 + 16
	sent := conn.Wire.Sent()
	start := len(sent) - contentTypeAndTag - len(request) + strings.Index(request, s.Placeholder)
	ciphertext := sent[start : start+len(s.Placeholder)]
	subtle.XORBytes(ciphertext, ciphertext, []byte(s.Placeholder))
	subtle.XORBytes(ciphertext, ciphertext, []byte(s.Value))
	return ciphertext
}

// holdsPartOf looks for runs that are too long to be there by chance.
func holdsPartOf[Text string | []byte](haystack, secret Text) bool {
	const run = 6
	for i := 0; i+run <= len(secret); i++ {
		if bytes.Contains([]byte(haystack), []byte(secret[i:i+run])) {
			return true
		}
	}
	return false
}
