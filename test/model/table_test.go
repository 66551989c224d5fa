package model

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/test/testnet"
)

// A connection lists eight of the values in its server's table. The last field here comes after
// that many others, or after none, and has two values of which only the first needs the host.
func TestEachValueOfATableEntryIsJudgedAtEachUse(t *testing.T) {
	plain := func(name, value string) []byte { return testnet.Literal(testnet.NotIndexed, false, name, value) }
	head := func(method, authority string) []byte {
		return slices.Concat(plain(":method", method), plain(":scheme", "https"), plain(":authority", authority), plain(":path", "/"))
	}
	const newest = 0xbe
	d := newDice(1)
	draw := func(name, hosts, in string) *secret {
		return &secret{name, d.text("abcdefghil", 20), d.text(bpf.PlaceholderLetters, 20), hosts, "", []string{in}}
	}
	strict, loose := draw("strict", host, "auth"), draw("loose", "*", "auth")
	secrets := []*secret{strict, loose, draw("elsewhere", otherHost, "auth"), draw("in-url", host, "url")}
	var others []byte
	for i := range 8 {
		secrets = append(secrets, draw(fmt.Sprint("other", i), "*", "auth"))
		others = append(others, testnet.Literal(testnet.Indexed, false, "x-other-key", secrets[len(secrets)-1].placeholder)...)
	}
	k := newKernel(t)
	k.bind(t, secrets)

	// send gives each request a segment, and returns those that the server could read.
	send := func(t *testing.T, blocks ...[]byte) (*link, []string) {
		s, l := d.session(t, host), k.dial(t, d, host, 443)
		l.shakeHands(s)
		for _, part := range streamsOf(blocks, "") {
			s.records = nil
			s.write(typeData, part, 0)
			l.queue(s.records)
			l.flight(len(l.sent)-len(s.records), len(l.sent))
		}
		got, err := understandHTTP2(l.read(s))
		testnet.Must(t, err)
		return l, got
	}
	for list, before := range map[string][]byte{"listed": nil, "past the list": others} {
		t.Run(list+"/a value for any host", func(t *testing.T) {
			first := slices.Concat(head("GET", host), before, testnet.Literal(testnet.Indexed, false, "x-api-key", loose.placeholder))
			if l, got := send(t, first, append(head("GET", otherHost), newest)); len(got) != 2 || !strings.Contains(got[1], loose.value) {
				t.Errorf("the server read %q; %s", got, l)
			}
		})
		for reason, last := range map[string][]byte{"wrong_host_header": head("GET", otherHost), "echo_request": head("TRACE", host)} {
			t.Run(list+"/"+reason, func(t *testing.T) {
				usual := append(head("GET", host), newest)
				first := slices.Concat(head("GET", host), before, testnet.Literal(testnet.Indexed, false, "x-api-key", strict.placeholder+":"+loose.placeholder))
				l, got := send(t, first, usual, usual, append(last, newest))
				if len(got) != 3 || !l.reset || k.counts(t)[reason] != 1 {
					t.Fatalf("the server read %d requests; %s", len(got), l)
				}
				for i, request := range got {
					if !strings.Contains(request, strict.value+":"+loose.value) {
						t.Errorf("request %d is %q", i, request)
					}
				}
				if swaps := k.counts(t)["swapped"]; before == nil && swaps != 2*3 {
					t.Errorf("%d swaps were counted for two values in three requests", swaps)
				}
			})
		}
	}
}

// The ninth value in a table cannot be told from others, so nothing says that its rules allow it.
func TestAValuePastTheListIsRefusedWhereThereAreRules(t *testing.T) {
	d := newDice(1)
	var secrets []*secret
	var entries []byte
	for i := range 9 {
		secrets = append(secrets, &secret{fmt.Sprint("secret", i), d.text("abcdefghil", 40), d.text(bpf.PlaceholderLetters, 40), host, "", []string{"auth"}})
		entries = append(entries, testnet.Literal(testnet.Indexed, false, "x-api-key", secrets[i].placeholder)...)
	}
	k := newKernel(t)
	k.bind(t, secrets)
	k.rule(t, secrets, rulebook{secrets[8]: {"GET /"}})

	const get, post, root, newest = 0x82, 0x83, 0x84, 0xbe
	site := slices.Concat(testnet.Literal(testnet.NotIndexed, false, ":scheme", "https"), testnet.Literal(testnet.NotIndexed, false, ":authority", host))
	s, l := d.session(t, host), k.dial(t, d, host, 443)
	l.shakeHands(s)
	for _, part := range streamsOf([][]byte{slices.Concat([]byte{get, root}, site, entries), slices.Concat([]byte{post, root}, site, []byte{newest})}, "") {
		s.records = nil
		s.write(typeData, part, 0)
		l.queue(s.records)
		l.flight(len(l.sent)-len(s.records), len(l.sent))
	}
	got, err := understandHTTP2(l.read(s))
	if err != nil || len(got) != 1 || !strings.Contains(got[0], secrets[8].value) || !l.reset || k.counts(t)["request_ambiguous"] != 1 {
		t.Errorf("the server read %q, %v; %s", got, err, l)
	}
}
