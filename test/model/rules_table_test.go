package model

import (
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

// The first request makes an entry, the second is usual, and the last names that entry.
func TestRulesSeeWhatATableEntryStandsFor(t *testing.T) {
	plain := func(name, value string) []byte { return testnet.Literal(testnet.NotIndexed, true, name, value) }
	entered := func(name, value string) []byte { return testnet.Literal(testnet.Indexed, true, name, value) }
	var (
		get, post, root, newest = []byte{0x82}, []byte{0x83}, []byte{0x84}, []byte{0xbe}

		site  = slices.Concat(plain(":scheme", "https"), plain(":authority", host))
		usual = slices.Concat(get, root, site)
		key   = plain("x-api-key", echoed.placeholder)
		path  = slices.Concat(entered(":path", "/"+echoed.placeholder), site, get)
	)
	k := newKernel(t)
	k.bind(t, []*secret{echoed})
	k.rule(t, []*secret{echoed}, rulebook{echoed: {"GET,PUT /", "GET /*"}})
	for name, c := range map[string]struct {
		first, last [][]byte
		want        string // the reason for the last request
		resets      bool
	}{
		"an allowed method":              {[][]byte{entered(":method", "PUT"), root, site}, [][]byte{newest, root, site, key}, "swapped", false},
		"another method":                 {[][]byte{entered(":method", "DELETE"), root, site}, [][]byte{newest, root, site, key}, "request_not_allowed", false},
		"another path":                   {[][]byte{get, entered(":path", "/a/b"), site}, [][]byte{get, newest, site, key}, "request_not_allowed", false},
		"an ambiguous query":             {[][]byte{get, entered(":path", "/?_method=PATCH"), site}, [][]byte{get, newest, site, key}, "request_ambiguous", false},
		"a method override":              {[][]byte{usual, entered("x-http-method", "DELETE")}, [][]byte{usual, newest, key}, "request_ambiguous", false},
		"a path override":                {[][]byte{usual, entered("x-original-url", "/a/b")}, [][]byte{usual, newest, key}, "request_ambiguous", false},
		"an override after the value":    {[][]byte{usual, entered("x-http-method", "DELETE")}, [][]byte{usual, key, newest}, "request_ambiguous", true},
		"a value before a method":        {[][]byte{path}, [][]byte{newest, site, get}, "swapped", false},
		"a value before another method":  {[][]byte{path}, [][]byte{newest, site, post}, "request_not_allowed", true},
		"a value before a second method": {[][]byte{path}, [][]byte{get, newest, post, site}, "request_ambiguous", true},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDice(1)
			s, l := d.session(t, host), k.dial(t, d, host, 443)
			l.shakeHands(s)
			var before uint64
			for _, part := range streamsOf([][]byte{slices.Concat(c.first...), slices.Concat(usual, key), slices.Concat(c.last...)}, "") {
				s.records, before = nil, k.counts(t)[c.want]
				s.write(typeData, part, 0)
				l.queue(s.records)
				l.flight(len(l.sent)-len(s.records), len(l.sent))
			}
			got, err := understandHTTP2(l.read(s))
			testnet.Must(t, err)
			if l.reset != c.resets || len(got) != map[bool]int{true: 2, false: 3}[c.resets] || k.counts(t)[c.want] != before+1 {
				t.Fatalf("the server read %q; %s", got, l)
			}
			for i, request := range got[1:] {
				if strings.Contains(request, echoed.value) != (i == 0 || c.want == "swapped") {
					t.Errorf("request %d is %q", i+2, request)
				}
			}
		})
	}
}
