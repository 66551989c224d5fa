package swap_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

const repositoryRules = "GET /repos/acme/**\nPOST,PUT /v1/files/*"

func (s story) lastRefusal(t *testing.T) string {
	t.Helper()
	last := s.pod.Info(t).LastRefusal
	if last == nil {
		return "none"
	}
	return fmt.Sprint(last.Reason, " ", last.Method, " ", last.Path)
}

func TestOnlyRequestsThatARuleAllowsCarryTheValue(t *testing.T) {
	for server, start := range servers {
		parallel(t, server, func(t *testing.T) {
			eachCaller(t, func(t *testing.T, name string, call caller) {
				s := bind(t, start(t, testnet.NewHost(t), testnet.ServerOptions{}), dataplane.Spec{Allow: repositoryRules})
				const read, write, erase = "GET /repos/acme/web?page=2", "PUT /v1/files/7", "DELETE /repos/acme/web?confirm=yes"
				answers := call(t, s, erase, read, write, read, erase, read, write)

				wantAnswers := slices.Repeat([]string{"plain"}, 7)
				wantRequests := []string{erase + " placeholder", read + " value", write + " value", read + " value", erase + " placeholder", read + " value", write + " value"}
				if name == goHTTP2Caller {
					wantAnswers[4], wantRequests = "failed", slices.Delete(wantRequests, 4, 5)
				}
				wantList(t, "the client's answers", answers, wantAnswers...)
				wantList(t, "the server's requests", s.received(), wantRequests...)
				want(t, "the refusals", s.pod.Count(t, "request_not_allowed"), 2)
				want(t, "the last of them", s.lastRefusal(t), "request_not_allowed DELETE /repos/acme/web")
			})
		})
	}
}

func TestRulesHoldInEveryPlace(t *testing.T) {
	eachHTTP(t, func(t *testing.T, version string) {
		s := bind(t, goServer(t), dataplane.Spec{In: "auth,url,body", Allow: "POST /bot/*/send"})
		for method, token := range map[string]string{"POST": s.Value, "PUT": s.Placeholder} {
			s.curl(t, version, "-X", method, "-u", "me:"+s.Placeholder, "-H", "X-Api-Key: "+s.Placeholder, "-d", "key="+s.Placeholder,
				s.server.URL("/bot/"+s.Placeholder+"/send?key="+s.Placeholder))
			got := s.server.Only(t)
			want(t, "the URL", got.URI, "/bot/"+token+"/send?key="+token)
			want(t, "the credentials", got.Header.Get("Authorization"), "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+token)))
			want(t, "the header", got.Header.Get("X-Api-Key"), token)
			want(t, "the body", got.Body, "key="+token)
		}
		want(t, "the refusal", s.lastRefusal(t), "request_not_allowed PUT /bot/{placeholder}/send")
	})
}

// nginx reads each of these paths as /admin, or passes it on to a server that may.
func TestAPathThatCanBeReadInTwoWaysMatchesNoRule(t *testing.T) {
	eachHTTP(t, func(t *testing.T, version string) {
		s := bind(t, nginx(t, testnet.ServerOptions{}), dataplane.Spec{Allow: "* /repos/**"})
		for i, path := range []string{
			"/repos/../admin", "/repos/%2e%2E/admin", "/repos/.%2e/admin", "/repos/..%2fadmin", "/repos/%252e%252e/admin", "/repos/..;/admin",
			`/repos/..\admin`, "/repos/..%5Cadmin", "/repos//admin", "/repos/./admin", "/repos/a?_method=DELETE",
		} {
			s.curl(t, version, "--path-as-is", "-H", s.bearer(), s.server.URL(path))
			wantList(t, "the request", s.received(), "GET "+path+" placeholder")
			want(t, "the refusals after "+path, s.pod.Count(t, "request_ambiguous"), uint64(i+1))
		}
		s.curl(t, version, "-H", s.bearer(), s.server.URL("/repos/.github/a...b/caf%C3%A9%20x/?payment_method=card&next=../%2f"))
		s.wantSwapped(t, 1)
	})
}

func TestAHeaderThatOverridesTheRequestMatchesNoRule(t *testing.T) {
	for _, override := range []string{"X-HTTP-Method-Override: DELETE", "X-HTTP-Method: DELETE", "X_Method_Override: DELETE", "X-Original-URL: /admin", "X-Rewrite-URL: /admin"} {
		t.Run(override, func(t *testing.T) {
			eachHTTP(t, func(t *testing.T, version string) {
				s := bind(t, goServer(t), dataplane.Spec{Allow: "GET /**"})
				s.curl(t, version, "-H", override, "-H", s.bearer(), s.server.URL("/before"))
				if s.pod.Command("curl", "-sS", version, "-H", s.bearer(), "-H", override, s.server.URL("/after")).Run() == nil {
					t.Error("a request was completed that had the value before the header")
				}
				wantList(t, "the requests", s.received(), "GET /before placeholder")
				want(t, "the refusal", s.lastRefusal(t), "request_ambiguous GET /after")

				s.SetPolicy(t, dataplane.Spec{Hosts: s.server.Name})
				s.curl(t, version, "-H", s.bearer(), "-H", override, s.server.URL("/"))
				s.wantSwapped(t, 1)
			})
		})
	}
}

func TestRulesReachAnOpenConnection(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		parallel(t, fmt.Sprint("http2=", http2), func(t *testing.T) {
			s := bind(t, nginx(t, testnet.ServerOptions{}), dataplane.Spec{})
			get := s.keptClient(t, http2)
			for _, step := range []struct{ rules, token string }{
				{"", s.Value}, {"GET /a", s.Value}, {"GET /b", s.Placeholder}, {"PUT /a\nGET /*", s.Value}, {"PUT /a", s.Placeholder}, {"", s.Value},
			} {
				s.SetPolicy(t, dataplane.Spec{Hosts: s.server.Name, Allow: step.rules})
				for range 4 {
					get()
				}
				wantTokens(t, s.server, step.token, 4)
			}
		})
	}
}

func send(client *http.Client, method, url, token, body string) error {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	_, _ = response.Body.Read(make([]byte, 100))
	return response.Body.Close()
}

func TestEachBodyOfAnHTTP2ConnectionIsJudgedByItsOwnRequest(t *testing.T) {
	t.Parallel()
	s := bind(t, goServer(t), dataplane.Spec{In: "body", Allow: "POST /token/*"})
	client := &http.Client{Transport: s.pod.Transport(t, true)}
	testnet.Must(t, send(client, "POST", s.server.URL("/token/first"), "", s.Placeholder))
	var running sync.WaitGroup
	for i := range 60 {
		running.Go(func() {
			if err := send(client, "POST", s.server.URL(fmt.Sprint([]string{"/token/", "/notes/"}[i%2], i)), "", s.Placeholder); err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
	requests := s.server.Take()
	want(t, "the number of requests", len(requests), 61)
	want(t, "the number of connections", connections(requests), 1)
	for _, request := range requests {
		want(t, "the body for "+request.URI, request.Body, map[bool]string{true: s.Value, false: s.Placeholder}[strings.HasPrefix(request.URI, "/token/")])
	}
}

func TestTheMostRules(t *testing.T) {
	eachHTTP(t, func(t *testing.T, version string) {
		path := func(i int) string { return fmt.Sprintf("/%s/%03d", strings.Repeat("long", 30), i) }
		var rules []string
		for i := range secrets.MaxAllowRules {
			rules = append(rules, "GET "+path(i))
		}
		s := bind(t, goServer(t), dataplane.Spec{Allow: strings.Join(rules, "\n")})
		for i, token := range map[int]string{0: s.Value, secrets.MaxAllowRules - 1: s.Value, secrets.MaxAllowRules: s.Placeholder} {
			s.curl(t, version, "-H", s.bearer(), s.server.URL(path(i)))
			wantTokens(t, s.server, token, 1)
		}
	})
}

func TestAWatcherIsToldTheMethodAndPathButNoQuery(t *testing.T) {
	s := bind(t, goServer(t), dataplane.Spec{Allow: repositoryRules})
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var got maps.Event
	var watching sync.WaitGroup
	watching.Go(func() {
		_ = dataplane.Loader.State().Watch(ctx, func(event maps.Event) {
			if event.Pod == s.pod.Network.ID && event.Reason.IsRefusal() {
				got = event
				stop()
			}
		})
	})
	path := "/" + strings.Repeat("a", 300)
	for ctx.Err() == nil {
		s.curl(t, "-X", "DELETE", "-H", s.bearer(), s.server.URL(path+"?private"))
	}
	watching.Wait()
	want(t, "the event", fmt.Sprint(got.Reason, " ", got.Host, " ", got.Request()), `request_not_allowed `+s.server.Name+` "DELETE `+path[:256]+`..."`)
	want(t, "whether it names the secret", got.Secret != "", true)
}

// Go's client puts each path into the server's table, and names it there when it comes again.
func TestPathsThatTheServersTableHolds(t *testing.T) {
	for _, size := range []int{4096, 64 << 10} {
		parallel(t, fmt.Sprint(size), func(t *testing.T) {
			const count = 600
			s := bind(t, testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{TableSize: size}), dataplane.Spec{Allow: repositoryRules})
			transport := s.pod.Transport(t, true)
			transport.HTTP2 = &http.HTTP2Config{MaxEncoderHeaderTableSize: size}
			for i := range count {
				number := []int{i, i * 9 / 10, i / 20}[i%3]
				path := fmt.Sprint("/repos/acme/", strings.Repeat("n", number%60), number)
				testnet.Must(t, send(&http.Client{Transport: transport}, "GET", s.server.URL(path), s.Placeholder, ""))
			}
			if used := connections(s.wantSwapped(t, count)); size == 4096 {
				want(t, "the number of connections", used, 1)
			}
		})
	}
}

func TestTheLinesOfAClosedConnectionAreForgotten(t *testing.T) {
	t.Parallel()
	s := bind(t, goServer(t), dataplane.Spec{Allow: "GET /**"})
	noted := func() int { return len(s.pod.Entries(t, "request_lines")) }
	conn := s.pod.DialTLS(t, s.server)
	testnet.Must(t, conn.Exchange(s.request()))
	want(t, "the number of entries for a short line", noted(), 0)
	testnet.Must(t, conn.Exchange(strings.Replace(s.request(), "GET /", "GET /"+strings.Repeat("long/", 100), 1)))
	s.wantSwapped(t, 2)
	want(t, "the number of entries for a long line", noted(), 1)
	testnet.Must(t, conn.Close())
	testnet.Eventually(t, "the lines to be deleted", func() bool { return noted() == 0 })
}

func TestWhatFollowsARetirementCostsTheClientNoGoAway(t *testing.T) {
	t.Parallel()
	s := bind(t, goServer(t), dataplane.Spec{Allow: "GET /"})
	conn := s.pod.DialHTTP2(t, s.server)
	get := testnet.PseudoHeaders(s.server.Name)
	post := slices.Concat([]byte{0x83}, get[1:])
	credential := testnet.Literal(testnet.Indexed, false, "authorization", "Bearer "+s.Placeholder)
	testnet.Must(t, conn.Exchange(0, slices.Concat(post, credential)))
	want(t, "the number of requests with the placeholder", len(s.server.Take()), 1)

	// The first of these retires the connection, and the second names its credential.
	conn.Queue(t, slices.Concat(get, credential))
	err := conn.Exchange(0, append(post, testnet.NewestEntry))
	if err == nil || !strings.Contains(err.Error(), "went away") {
		t.Errorf("the client got %v, and no GOAWAY", err)
	}
	want(t, "the number of later requests", len(s.server.Take()), 0)
	want(t, "the number of swaps", s.pod.Count(t, "swapped"), 0)
}
