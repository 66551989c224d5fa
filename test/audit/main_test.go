// Package audit_test sends real requests, and compares the record with what the server received.
// An installation has one record, so the tests take turns.
package audit_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/maps/audit"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func TestMain(m *testing.M) { testnet.Main(m, dataplane.Install) }

// private is in each query, and must be in no line.
const private = "hunter2"

// story is a pod that is bound to a secret, and the server that the secret is meant for.
type story struct {
	*dataplane.Secret
	pod    *dataplane.Pod
	server *testnet.Server
}

// bind gives a server that quotes the token in its answer to a path that starts with /echo.
func bind(t *testing.T, spec dataplane.Spec) story {
	t.Helper()
	server := testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/echo/header") {
			w.Header().Set("X-Seen", r.Header.Get("Authorization"))
		} else if strings.HasPrefix(r.URL.Path, "/echo") {
			fmt.Fprint(w, "bad key: ", r.Header.Get("Authorization"))
		}
	})})
	spec.Hosts = server.Name
	secret := dataplane.NewSecret(t, spec)
	return story{secret, dataplane.NewPod(t, secret), server}
}

func (s story) client(t *testing.T, http2 bool) *http.Client {
	return &http.Client{Transport: s.pod.Transport(t, http2)}
}

// send makes a request with the placeholder as its token.
func (s story) send(t *testing.T, client *http.Client, method, path string) {
	t.Helper()
	s.sendWith(t, client, method, path, "Authorization", "")
}

// sendWith puts the placeholder into that header, if one is named.
func (s story) sendWith(t *testing.T, client *http.Client, method, path, header, body string) {
	t.Helper()
	request, err := http.NewRequest(method, s.server.URL(path), strings.NewReader(body))
	testnet.Must(t, err)
	if header != "" {
		request.Header.Set(header, "Bearer "+s.Placeholder)
	}
	response, err := client.Do(request)
	testnet.Must(t, err)
	_, err = io.Copy(io.Discard, response.Body)
	testnet.Must(t, err)
	testnet.Must(t, response.Body.Close())
}

// swapped takes the server's requests, and counts those that have the value.
func (s story) swapped() (count uint64) {
	for _, request := range s.server.Take() {
		if strings.Contains(fmt.Sprint(request.Header, request.URI, string(request.Body)), s.Value) {
			count++
		}
	}
	return count
}

type record struct {
	*audit.Record
	text testnet.Buffer
}

func startRecord(t *testing.T) *record {
	t.Helper()
	r := &record{}
	r.start(t, audit.Options{Output: &r.text, Warn: func(err error) { t.Error(err) }})
	return r
}

func (r *record) start(t *testing.T, options audit.Options) {
	t.Helper()
	record, err := audit.Start(dataplane.Loader.State(), options)
	testnet.Must(t, err)
	r.Record = record
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the record:\n%.3000s", r.text.String())
		}
		record.Leave()
		testnet.Must(t, dataplane.Loader.State().StopRecord())
	})
}

// await gives a pod's lines once they stand for so many events.
func (r *record) await(t *testing.T, s story, events uint64) (lines []audit.Line) {
	t.Helper()
	testnet.Eventually(t, fmt.Sprint(events, " events in the record"), func() bool {
		lines = r.linesOf(t, s)
		return sum(lines) >= events
	})
	want(t, "the number of events", sum(lines), events)
	return lines
}

func (r *record) linesOf(t *testing.T, s story) []audit.Line {
	t.Helper()
	text := r.text.String()
	for _, hidden := range []string{s.Value[:8], s.Placeholder[:8], s.Placeholder[len(s.Placeholder)-8:], private} {
		if strings.Contains(text, hidden) {
			t.Fatalf("the record has %q", hidden)
		}
	}
	return where(r.lines(t), func(line audit.Line) bool { return line.Pod == "test/"+s.pod.Name })
}

func (r *record) lines(t *testing.T) (lines []audit.Line) {
	t.Helper()
	for one := range strings.Lines(r.text.String()) {
		var line audit.Line
		testnet.Must(t, json.Unmarshal([]byte(one), &line))
		lines = append(lines, line)
	}
	return lines
}

func sum(lines []audit.Line) (events uint64) {
	for _, line := range lines {
		events += line.Count
	}
	return events
}

func where(lines []audit.Line, is func(audit.Line) bool) []audit.Line {
	return slices.DeleteFunc(slices.Clone(lines), func(line audit.Line) bool { return !is(line) })
}

// wantLines compares each line's kind, reason, place, method and path.
func wantLines(t *testing.T, lines []audit.Line, wanted ...string) {
	t.Helper()
	var got []string
	for _, l := range lines {
		got = append(got, strings.Join([]string{l.Kind, l.Reason, l.Place, l.Method, l.Path}, " "))
	}
	want(t, "the record", "\n"+strings.Join(got, "\n"), "\n"+strings.Join(wanted, "\n"))
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s is %.3000s, want %.3000s", what, fmt.Sprint(got), fmt.Sprint(wanted))
	}
}

func eachProtocol(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Run("http1", func(t *testing.T) { test(t, false) })
	t.Run("http2", func(t *testing.T) { test(t, true) })
}
