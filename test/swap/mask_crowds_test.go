package swap_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"getkloak.io/kloak/test/clients"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// A service that has a key for each of its customers sends them all on one connection.
func TestEachOfManyValuesOnAConnectionIsMasked(t *testing.T) {
	t.Parallel()
	s := bindEchoing(t, testnet.StartGo, testnet.ServerOptions{}, dataplane.Spec{})
	keys := make([]*dataplane.Secret, 100)
	for i := range keys {
		keys[i] = dataplane.NewSecret(t, dataplane.Spec{Hosts: s.server.Name})
	}
	s.pod.Bind(t, keys...)
	transport, together := s.pod.Transport(t, true), answerWhenAllWait(int32(len(keys)))
	testnet.Must(t, clients.Show(io.Discard, transport, "Bearer "+keys[0].Placeholder, s.serve(echo{})))
	url := s.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		together(w, r)
		refusal.ServeHTTP(w, r)
	}))

	outputs, errs := make([]strings.Builder, len(keys)), make([]error, len(keys))
	var running sync.WaitGroup
	for i, key := range keys {
		running.Go(func() { errs[i] = clients.Show(&outputs[i], transport, "Bearer "+key.Placeholder, url) })
	}
	running.Wait()
	testnet.Must(t, errors.Join(errs...))

	requests, received := s.server.Take(), map[string]bool{}
	want(t, "the number of connections", connections(requests), 1)
	for _, request := range requests {
		received[request.Header.Get("Authorization")] = true
	}
	for i, key := range keys {
		want(t, "the server's having the value", received["Bearer "+key.Value], true)
		wantShown(t, outputs[i].String(), 2, key, refusal)
	}
	transport.CloseIdleConnections()
	s.waitForNoPages(t)
}

// Each user makes other Basic credentials, so they outnumber all that a connection remembers.
func TestAPasswordStaysMaskedBehindAnyNumberOfUsers(t *testing.T) {
	for name, isHTTP2 := range map[string]bool{"HTTP/1.1": false, "HTTP/2": true} {
		parallel(t, name, func(t *testing.T) {
			s := bindEchoing(t, testnet.StartGo, testnet.ServerOptions{}, dataplane.Spec{})
			transport := s.pod.Transport(t, isHTTP2)
			url := s.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, password, _ := r.BasicAuth()
				http.Error(w, password+" in "+r.Header.Get("Authorization"), http.StatusUnauthorized)
			}))
			for n := range 600 {
				user := fmt.Sprintf("user%04d:", n)
				credentials := "Basic " + base64.StdEncoding.EncodeToString([]byte(user+s.Placeholder))
				var output strings.Builder
				testnet.Must(t, clients.Show(&output, transport, credentials, url))
				wantText(t, user+" the output", strings.TrimSpace(output.String()), s.Placeholder+" in "+credentials+"\n\n401")
			}
			requests := s.server.Take()
			want(t, "a connection's having carried hundreds", connections(requests) <= 2, true)
			for n, request := range requests {
				want(t, "the credentials", basicCredentials(request), fmt.Sprintf("user%04d:%s", n, s.Value))
			}
		})
	}
}

// The key is sent once, and then named in the server's table beside credentials that never are.
func TestAValueInTheTableStaysMaskedBesideAnyNumberOfOthers(t *testing.T) {
	t.Parallel()
	s := bindEchoing(t, testnet.StartGo, testnet.ServerOptions{}, dataplane.Spec{})
	key := dataplane.NewSecret(t, dataplane.Spec{Hosts: s.server.Name})
	s.pod.Bind(t, s.Secret, key)
	s.routes.Store("/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { flush(w, r.Header.Get("X-Api-Key")) }))
	conn := s.pod.DialHTTP2(t, s.server)
	field := testnet.Literal(testnet.Indexed, true, "x-api-key", key.Placeholder)
	for n := range 300 {
		credentials := "Basic " + base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "user%04d:%s", n, s.Placeholder))
		testnet.Must(t, conn.Exchange(0, slices.Concat(testnet.PseudoHeaders(s.server.Name), field, testnet.Literal(testnet.NotIndexed, true, "authorization", credentials))))
		want(t, "the server's key", s.server.Only(t).Header.Get("X-Api-Key"), key.Value)
		field = []byte{testnet.NewestEntry}
	}
	wantText(t, "what the client read", string(conn.Bodies), strings.Repeat(key.Placeholder, 300))
}

// openEvents gives a response whose first part has come. Its server then waits for another.
func (s echoStory) openEvents(t *testing.T, transport http.RoundTripper, first string) (body io.Reader, next chan<- string, cancel func()) {
	t.Helper()
	parts := make(chan string, 1)
	ctx, cancel := context.WithTimeout(t.Context(), testnet.Patience)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		flush(w, first)
		select {
		case part := <-parts:
			flush(w, part)
		case <-r.Context().Done():
		}
	})), nil)
	testnet.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+s.Placeholder)
	response, err := transport.RoundTrip(request)
	testnet.Must(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	want(t, "the first part", string(readBytes(t, response.Body, len(first))), first)
	return response.Body, parts, cancel
}

func TestAPauseInsideTheValueOutlastsOtherResponses(t *testing.T) {
	const others, half = 150, tokenSize / 2
	for name, other := range map[string]func(*testing.T, echoStory, http.RoundTripper){
		"whole ones": func(t *testing.T, s echoStory, transport http.RoundTripper) {
			testnet.Must(t, clients.Show(io.Discard, transport, "Bearer "+s.Placeholder, s.serve(refusal)))
		},
		"streams that wait after an event": func(t *testing.T, s echoStory, transport http.RoundTripper) {
			s.openEvents(t, transport, "data: hello\n\n")
		},
		"streams that are cancelled in a word": func(t *testing.T, s echoStory, transport http.RoundTripper) {
			_, _, cancel := s.openEvents(t, transport, "data: hel")
			cancel()
		},
	} {
		parallel(t, name, func(t *testing.T) {
			s := bindEchoing(t, testnet.StartGo, testnet.ServerOptions{}, dataplane.Spec{})
			transport := s.pod.Transport(t, true)
			body, next, _ := s.openEvents(t, transport, "data: "+s.Value[:half])
			for range others {
				other(t, s, transport)
			}
			next <- s.Value[half:]
			if rest, err := io.ReadAll(body); len(rest) > 0 || err == nil {
				t.Errorf("the client went on to read %q, and then %v", rest, err)
			}
			want(t, "the number of connections", connections(s.wantSwapped(t, 1+others)), 1)
			want(t, "the count of unmaskable echoes", s.pod.Count(t, "unmaskable_echo"), 1)
			s.waitForNoPages(t)
		})
	}
}
