package audit_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"getkloak.io/kloak/maps/audit"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func TestEachSwapRefusalAndMaskingHasALine(t *testing.T) {
	for name, allow := range map[string]string{"no rules": "", "rules": "* /**"} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, http2 bool) {
				r, s := startRecord(t), bind(t, dataplane.Spec{Allow: allow})
				client, start := s.client(t, http2), time.Now()
				s.send(t, client, "GET", "/")
				s.send(t, client, "GET", "/v1/charges?key="+private)
				s.send(t, client, "GET", "/v1/charges?key="+private)
				s.send(t, client, "DELETE", "/v1/files/7")
				s.sendWith(t, client, "GET", "/none", "", "")
				s.sendWith(t, client, "PUT", "/note", "X-Note", "")
				s.sendWith(t, client, "GET", "/find?"+private+"="+s.Placeholder, "", "")
				s.send(t, client, "POST", "/echo")
				s.send(t, client, "PATCH", "/echo/header")
				end := time.Now()
				want(t, "the number of values that arrived", s.swapped(), 6)

				lines := r.await(t, s, 10)
				wantLines(t, lines,
					"swap swapped auth GET /", "swap swapped auth GET /v1/charges", "swap swapped auth GET /v1/charges",
					"swap swapped auth DELETE /v1/files/7", "refusal in_other_header header PUT /note", "refusal in_url url GET /find",
					"swap swapped auth POST /echo", "masking masked response POST /echo",
					"swap swapped auth PATCH /echo/header", "masking masked response PATCH /echo/header")
				for _, l := range lines {
					if l.Host != s.server.Name || l.Port != s.server.Port || !l.Address.IsValid() || !strings.HasPrefix(l.Secret, "test/secret") ||
						l.Time.Before(start) || l.Time.After(end) {
						t.Errorf("between %s and %s, a request to %s gave %+v", start, end, s.server.Address(), l)
					}
				}
			})
		})
	}
}

func TestNoLineHasAPlaceholderOfThePath(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		r, s := startRecord(t), bind(t, dataplane.Spec{In: "url,body"})
		client := s.client(t, http2)
		s.sendWith(t, client, "POST", "/bot"+s.Placeholder+"/send", "", "")
		s.sendWith(t, client, "POST", "/bot"+s.Placeholder+"/send", "", "")
		s.sendWith(t, client, "DELETE", "/"+s.Placeholder+"/"+s.Placeholder, "", "")
		s.sendWith(t, client, "POST", "/token", "", "secret="+s.Placeholder)
		want(t, "the number of requests with the value", s.swapped(), 4)
		wantLines(t, r.await(t, s, 5),
			"swap swapped url POST /bot{placeholder}/send", "swap swapped url POST /bot{placeholder}/send",
			"swap swapped url DELETE /{placeholder}/{placeholder}", "swap swapped url DELETE /{placeholder}/{placeholder}",
			"swap swapped body POST /token")
	})
}

func TestPathsOfEveryLength(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		r, s := startRecord(t), bind(t, dataplane.Spec{})
		client := s.client(t, http2)
		var wanted []string
		// Twice, for the entries of HTTP/2's table, and enough to go round the kernel's rings.
		for range 2 {
			for _, length := range []int{2, 7, 8, 9, 127, 128, 129, 255, 256, 257, 300, 1000, 5000, 40000} {
				for _, query := range []string{"", "?" + private, "?" + strings.Repeat(private, 100)} {
					path := "/" + strings.Repeat("0123456789", 4000)[:length-1]
					s.send(t, client, "OPTIONS", path+query)
					if length >= 256 {
						path = path[:256] + "..."
					}
					wanted = append(wanted, path)
				}
			}
		}
		want(t, "the number of values that arrived", s.swapped(), uint64(len(wanted)))
		got := map[string]int{}
		for _, line := range r.await(t, s, uint64(len(wanted))) {
			got[line.Path] += int(line.Count)
		}
		for _, path := range wanted {
			got[path]--
		}
		for path, excess := range got {
			want(t, fmt.Sprintf("the excess of the path %q, of %d bytes,", path, len(path)), excess, 0)
		}
	})
}

func TestARequestLineInPieces(t *testing.T) {
	r, s := startRecord(t), bind(t, dataplane.Spec{})
	conn := s.pod.DialTLS(t, s.server)
	_, rest, _ := strings.Cut(s.server.Get("Authorization: Bearer "+s.Placeholder), "\r\n")
	line := "PUT /v1/files/7?" + private + " HTTP/1.1\r\n"
	for cut := 1; cut < len(line); cut++ {
		testnet.Must(t, conn.Exchange(line[:cut], line[cut:], rest))
	}
	count := uint64(len(line) - 1)
	want(t, "the number of values that arrived", s.swapped(), count)
	for _, line := range r.await(t, s, count) {
		want(t, "a request", line.Method+" "+line.Path, "PUT /v1/files/7")
	}
}

func TestAPathStaysText(t *testing.T) {
	r, s := startRecord(t), bind(t, dataplane.Spec{})
	conn := s.pod.DialTLS(t, s.server)
	_, rest, _ := strings.Cut(s.server.Get("Authorization: Bearer "+s.Placeholder), "\r\n")
	for _, target := range []string{`/","audit":"gap"}\n`, "/é\u009b\u202e\xff", "https://me:" + private + "@" + s.server.Name + "/whole"} {
		testnet.Must(t, conn.Exchange("GET "+target+" HTTP/1.1\r\n"+rest))
	}
	want(t, "the number of values that arrived", s.swapped(), 2)
	wantLines(t, r.await(t, s, 3),
		`swap swapped auth GET /","audit":"gap"}\n`, "swap swapped auth GET /é%C2%9B%E2%80%AE%FF", "refusal wrong_host_header auth GET /whole")
}

func TestARuleThatComesLaterStillHolds(t *testing.T) {
	r, s := startRecord(t), bind(t, dataplane.Spec{})
	client := s.client(t, true)
	s.send(t, client, "GET", "/public/../admin")
	want(t, "the number of values that arrived with no rule", s.swapped(), 1)
	s.SetPolicy(t, dataplane.Spec{Hosts: s.server.Name, Allow: "GET /public/**"})
	s.send(t, client, "GET", "/public/../admin")
	want(t, "the number that arrived against the rule", s.swapped(), 0)
	s.send(t, client, "GET", "/public/list")
	want(t, "the number that arrived by the rule", s.swapped(), 1)
	var swaps []audit.Line
	testnet.Eventually(t, "two swaps in the record", func() bool {
		swaps = where(r.linesOf(t, s), func(l audit.Line) bool { return l.Kind == audit.Swap })
		return len(swaps) >= 2
	})
	wantLines(t, swaps, "swap swapped auth GET /public/../admin", "swap swapped auth GET /public/list")
}

func TestAPodThatIsGoneKeepsItsLines(t *testing.T) {
	r := startRecord(t)
	var s story
	t.Run("pod", func(t *testing.T) {
		s = bind(t, dataplane.Spec{})
		s.send(t, s.client(t, false), "GET", "/once")
		want(t, "the number of values that arrived", s.swapped(), 1)
	})
	lines := r.await(t, s, 1)
	wantLines(t, lines, "swap swapped auth GET /once")
	want(t, "whether the secret is named", lines[0].Secret != "", true)
}
