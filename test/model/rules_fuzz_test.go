package model

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/testnet"
)

// FuzzRules has the kernel try any rules on any method and target. It must swap exactly where the
// model does, and count each refusal under the right reason.
func FuzzRules(f *testing.F) {
	targets := []string{
		"/", "/a", "/a/", "/a/b", "/a/b/", "/ab/b", "/a/b/a/b/c", "/a/x/bb/b/c?q=/../", "/a//b", "/a/./b", "/a/..", "/a/%2e%2E/b", "/a/..%20/b", "/a%2fb", "/a/b;c",
		`/a\b`, "/a/%5C", "/a/%252e", "/a/%c0%ae", "/a/%", "/a/%0", "/a/%00", "/a/%41", "/a/.b/c.", "/a#b", "/a?#", "/a?_method=PUT", "/a?x=1&%5fMETHO%64", "/a?x;$httpMethod=",
		"/a?pay_method=x&y=_method", "/a?method=x", "/a?%method", "/a?_method%", "/a/\xc3\xa9", "/a b", "/a? b", "a", "*", "", "/a/" + strings.Repeat("b", 3997), "/a/" + strings.Repeat("b", 3998),
	}
	for i, rules := range []string{"GET /a/**", "* /*/b\nPUT,GET /a/", "GET /**/b/*\n* /\nGET /**/a/**/c", "GET /a/**/**/*"} {
		for j, target := range targets {
			f.Add(rules, "GET", target, uint64(i+j))
		}
		for j, method := range []string{"PUT", "get", "GETS", "GE", "GET /a", "", strings.Repeat("M", 24), strings.Repeat("M", 25)} {
			f.Add(rules, method, "/a/b", uint64(j))
		}
	}
	k := fuzzKernel(f)
	f.Fuzz(func(t *testing.T, text, method, target string, seed uint64) {
		rules, err := secrets.ParseAllow(text)
		// The kernel gives up on many rules for a long path, and an echo has a reason of its own.
		if err != nil || len(text)*len(target) > 250_000 || len(method) > 100 || strings.Contains(strings.ToLower(method), "trac") ||
			strings.Contains(method+target, fuzzed.placeholder[:8]) || holdsValue(method+target) {
			return
		}
		book, line := rulebook{fuzzed: strings.Split(secrets.JoinAllow(rules), "; ")}, requestLine{method: method, target: target}
		clear(expressions)
		k.rule(t, []*secret{fuzzed}, book)

		d := newDice(seed)
		e := &encoder{dice: d}
		fields := []field{{":method", literal(method)}, {":path", literal(target)}, {":authority", literal(host)}}
		d.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
		var blocks [2][]byte
		for i := range blocks {
			for _, field := range fields {
				blocks[i], _ = e.encode(blocks[i], field)
			}
			blocks[i] = append(blocks[i], testnet.Literal(testnet.NotIndexed, false, "authorization", fuzzed.placeholder)...)
		}
		conversations := [][]byte{slices.Concat(streamsOf(blocks[:], "")...)}
		if plainMethod.MatchString(method) && !strings.EqualFold(method, "CONNECT") && method != "PRI" && strings.HasPrefix(target, "/") &&
			!slices.ContainsFunc([]byte(target), func(b byte) bool { return b <= ' ' }) {
			request := fmt.Sprintf("%s %s HTTP/1.1\r\nHost: %s\r\nAuthorization: %s\r\n\r\n", method, target, host, fuzzed.placeholder)
			conversations = append(conversations, []byte(request+request))
		}

		reason, token := "swapped", fuzzed.value
		if !book.allows(fuzzed, line) {
			reason, token = map[bool]string{true: "request_ambiguous", false: "request_not_allowed"}[line.isAmbiguous()], fuzzed.placeholder
		}
		for _, sent := range conversations {
			read, l := carryText(t, k, seed, sent)
			if l.reset && k.counts(t)["unsafe_cut"] > 0 {
				continue
			}
			if len(read) != len(sent) || strings.Count(string(read), token) != 2 || k.counts(t)[reason] != 2 {
				t.Fatalf("want %s twice, and the server read %.400q; %s", reason, read, l)
			}
		}
	})
}
