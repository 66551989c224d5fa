package swap_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// pooledClient keeps its connection open between requests, and dials again if it is reset.
func (s story) pooledClient(t *testing.T, http2 bool) (get func()) {
	transport := s.pod.Transport(t, http2)
	return func() {
		t.Helper()
		// A request that meets a reset is the application's to repeat.
		err := s.send(transport, "")
		if err != nil && http2 {
			err = s.send(transport, "")
		}
		testnet.Must(t, err)
	}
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

func TestRotationAndRevocationReachOpenConnections(t *testing.T) {
	for name, http2 := range map[string]bool{"http1.1": false, "http2": true} {
		parallel(t, name, func(t *testing.T) {
			s := bind(t, goServer(t), dataplane.Spec{})
			get := s.pooledClient(t, http2)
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
			after := twice(s.Value)
			if !http2 {
				want(t, "the connection after rotation", after[0].Client, before[0].Client)
			}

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
