package swap_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// pooledClient keeps its connection open between requests.
func (s story) pooledClient(t *testing.T, http2 bool) (get func()) {
	transport := s.pod.Transport(t, http2)
	return func() {
		t.Helper()
		testnet.Must(t, s.send(transport, ""))
	}
}

// keptClient gets /a. Over HTTP/1.1 it has one connection, which net/http's pool would give up
// without a word, even because its own writer was slow.
func (s story) keptClient(t *testing.T, http2 bool) (get func()) {
	if http2 {
		client := &http.Client{Transport: s.pod.Transport(t, true)}
		return func() { testnet.Must(t, send(client, http.MethodGet, s.server.URL("/a"), s.Placeholder, "")) }
	}
	conn := s.pod.DialTLS(t, s.server)
	return func() { testnet.Must(t, conn.Exchange(strings.Replace(s.request(), "GET /", "GET /a", 1))) }
}

func (s story) send(transport http.RoundTripper, body string) error {
	request, err := http.NewRequest(http.MethodPost, s.server.URL("/"), strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+s.Placeholder)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, response.Body)
	return errors.Join(err, response.Body.Close())
}

// Go's client keeps the value in the server's HPACK table, and names it with one byte.
func TestARotationFailsNoRequestOfABusyHTTP2Connection(t *testing.T) {
	const workers, rotations = 4, 3
	for name, start := range map[string]func(testing.TB, testnet.Host, testnet.ServerOptions) *testnet.Server{"go": testnet.StartGo, "nginx": testnet.StartNginx} {
		parallel(t, name, func(t *testing.T) {
			s := bind(t, start(t, testnet.NewHost(t), testnet.ServerOptions{}), dataplane.Spec{})
			transport := s.pod.Transport(t, true)
			post := func(body string) error { return s.send(transport, body) }
			testnet.Must(t, post("first"))
			s.wantSwapped(t, 1)
			for range rotations {
				s.Rotate(t)
				done := make(chan error)
				for worker := range workers {
					go func() { done <- errors.Join(post(fmt.Sprint(worker, "a")), post(fmt.Sprint(worker, "b"))) }()
				}
				for range workers {
					testnet.Must(t, <-done)
				}
				want(t, "the version", s.wantSwapped(t, 2*workers)[0].HTTP, 2)
			}
		})
	}
}

func TestARequestThatIsUnderWayAtARotationGetsItsAnswer(t *testing.T) {
	t.Parallel()
	// A try in which the machine was too slow to answer within the pause shows nothing.
	testnet.Eventually(t, "an answer within the pause", func() bool {
		arrived, answer := make(chan bool, 2), make(chan bool)
		handler := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived <- true; <-answer })
		s := bind(t, testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{Handler: handler}), dataplane.Spec{})
		transport, done := s.pod.Transport(t, true), make(chan error)
		send := func() { done <- s.send(transport, "") }
		go send()
		<-arrived
		s.wantSwapped(t, 1)
		s.Rotate(t)
		go send()
		testnet.Eventually(t, "the connection to be retired", func() bool { return s.pod.Count(t, "secret_changed") > 0 })
		time.Sleep(100 * time.Millisecond)
		close(answer)
		if errors.Join(<-done, <-done) != nil {
			return false
		}
		s.wantSwapped(t, 1)
		return true
	})
}

func TestRotationAndRevocationReachOpenConnections(t *testing.T) {
	for name, http2 := range map[string]bool{"http1.1": false, "http2": true} {
		parallel(t, name, func(t *testing.T) {
			s := bind(t, goServer(t), dataplane.Spec{})
			get := s.keptClient(t, http2)
			twice := func(token string) []testnet.Request {
				t.Helper()
				get()
				get()
				return wantTokens(t, s.server, token, 2)
			}
			before := twice(s.Value)
			want(t, "use of HTTP/2", before[0].HTTP == 2, http2)
			want(t, "the number of connections", connections(before), 1)

			s.Rotate(t)
			twice(s.Value)

			s.pod.Bind(t)
			twice(s.Placeholder)
		})
	}
}

func TestANarrowedPolicyReachesAnOpenConnection(t *testing.T) {
	t.Parallel()
	s := bind(t, goServer(t), dataplane.Spec{})
	conn := s.pod.DialTLS(t, s.server)
	testnet.Must(t, conn.Exchange(s.request()))
	s.wantSwapped(t, 1)

	for _, spec := range []dataplane.Spec{{Hosts: s.server.Name, Port: "8443"}, {Hosts: "elsewhere.test"}} {
		s.SetPolicy(t, spec)
		testnet.Must(t, conn.Exchange(s.request()))
		wantTokens(t, s.server, s.Placeholder, 1)
	}
}

func TestRotationInsideACutPlaceholderNeverMixesValues(t *testing.T) {
	t.Parallel()
	sink := testnet.StartSink(t, testnet.NewHost(t), 1<<20)
	s := bind(t, sink.Server, dataplane.Spec{})
	conn, request, old := s.pod.DialTLS(t, s.server), s.request(), s.Value
	cut := strings.Index(request, s.Placeholder) + len(s.Placeholder)/2

	testnet.Must(t, conn.Send(request[:cut]))
	conn.Wire.WaitAcknowledged(t)
	s.Rotate(t)
	_ = conn.Send(request[cut:])
	_ = conn.CloseWrite()

	got := sink.Next(t)
	if strings.HasSuffix(got, "\r\n\r\n") && !strings.Contains(got, old) && !strings.Contains(got, s.Placeholder) {
		t.Errorf("a request was completed with a mixed token: %q", got)
	}
}
