package model

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/testnet"
)

// A rulebook has the rules on requests of those secrets that have any.
type rulebook map[*secret][]string

var someRules = []string{
	"GET /**", "POST,PUT /**", "* /a/**", "* /*/b/**", "GET,POST,DELETE /a/*", "PUT,DELETE /c/**/*", "* /**/b/**", "* /", "PATCH /**", "* /a/b",
}

func drawRules(d dice, secrets []*secret) rulebook {
	book := rulebook{}
	if d.oneIn(2) {
		return book
	}
	for _, s := range secrets {
		if s.in[0] != "login" && !d.oneIn(3) {
			for range 1 + d.IntN(5) {
				book[s] = append(book[s], pick(d, someRules...))
			}
		}
	}
	return book
}

// rule gives the pod's secrets these rules, and leaves its connections open.
func (k *kernel) rule(t testing.TB, bound []*secret, book rulebook) {
	desired := maps.Desired{Pods: []maps.Pod{{Name: "model", Network: maps.Network{ID: maps.PodID(k.pod), Veth: loopbackIndex, Addresses: podAddrs}}}}
	for _, s := range bound {
		declared := s.declared(t)
		if book[s] != nil {
			var err error
			declared.Policy.Allow, err = secrets.ParseAllow(strings.Join(book[s], "\n"))
			testnet.Must(t, err)
		}
		desired.Secrets, desired.Pods[0].Secrets = append(desired.Secrets, declared), append(desired.Pods[0].Secrets, s.name)
	}
	testnet.Must(t, k.state.Sync(desired))
}

// skipPause stands in for the half second that a retired connection waits.
func (k *kernel) skipPause(t testing.TB, f flow) {
	if connection := k.connection(t, f); connection.Stream.PausedAt != 0 {
		connection.Stream.PausedAt = 0
		testnet.Must(t, k.state.Map("connections").Put(connection.Key, &connection))
	}
}

// A requestLine is what rules are tried on. The zero one is of a protocol that is not HTTP.
type requestLine struct {
	method, target string
	isOverridden   bool
}

var (
	plainMethod  = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]{1,24}$")
	plainPath    = regexp.MustCompile(`^/[!-~]*$`)
	escape       = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
	methodByName = regexp.MustCompile(`^(?s:[^0-9A-Za-z].*)[mM][eE][tT][hH][oO][dD]$`)
)

func (r requestLine) isAmbiguous() bool {
	path, query, _ := strings.Cut(r.target, "?")
	if r.isOverridden || !plainMethod.MatchString(r.method) || !plainPath.MatchString(path) || len(path) > 4000 || strings.Contains(path, "//") ||
		slices.ContainsFunc([]byte(query), func(b byte) bool { return b <= ' ' || b == '#' }) {
		return true
	}
	for segment := range strings.SplitSeq(path, "/") {
		name, err := url.PathUnescape(segment)
		reshapes := func(b byte) bool { return b < ' ' || slices.Contains([]byte("/\\;%?#\x7f\xc0\xc1"), b) }
		if err != nil || slices.ContainsFunc([]byte(name), reshapes) || name != "" && strings.Trim(name, ". ") == "" {
			return true
		}
	}
	for parameter := range strings.SplitSeq(strings.ReplaceAll(query, ";", "&"), "&") {
		name, _, _ := strings.Cut(parameter, "=")
		name = escape.ReplaceAllStringFunc(name, func(code string) string { text, _ := url.PathUnescape(code); return text })
		if methodByName.MatchString(name) {
			return true
		}
	}
	return false
}

// matches turns a rule into a regular expression.
func (r requestLine) matches(rule string) bool {
	methods, pattern, _ := strings.Cut(rule, " ")
	if methods != "*" && !slices.Contains(strings.Split(methods, ","), r.method) {
		return false
	}
	expression := "^"
	for _, segment := range strings.Split(pattern, "/")[1:] {
		switch segment {
		case "**":
			expression += "(/.*)?"
		case "*":
			expression += "/[^/]+"
		default:
			expression += "/" + regexp.QuoteMeta(segment)
		}
	}
	if expressions[expression] == nil {
		expressions[expression] = regexp.MustCompile(expression + "$")
	}
	path, _, _ := strings.Cut(r.target, "?")
	return expressions[expression].MatchString(path)
}

var expressions = map[string]*regexp.Regexp{}

func (book rulebook) allows(s *secret, r requestLine) bool {
	return book[s] == nil || !r.isAmbiguous() && slices.ContainsFunc(book[s], r.matches)
}
