package secrets

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

var soundRules = map[string]string{
	"GET /repos/acme/**":                       "GET /repos/acme/**",
	" PUT , POST,PUT\t/v1/files/* ":            "POST,PUT /v1/files/*",
	"* /":                                      "* /",
	"GET /v3/** # the REST API /v3":            "GET /v3/**",
	"POST /a # not DELETE /a\nGET /b":          "POST /a; GET /b",
	"# a\r\nGET /a # b\r\n\r\nGET /b/\rGET /a": "GET /a; GET /b/",
	"M-SEARCH /**/a:b/*/caf%C3%A9%20.x/**":     "M-SEARCH /**/a:b/*/caf%C3%A9%20.x/**",
}

var faultyRules = map[string]string{
	"":                          "no rule is listed",
	" \r\n# GET /a":             "no rule is listed",
	"/a":                        "has no method",
	"GET":                       "needs a method, a space, and a path",
	"GET a/b":                   "needs a method, a space, and a path",
	"GET *":                     "/** alone is any path",
	"GET\u00a0/a":               "needs a method, a space, and a path",
	"GET https://SECRET@a.test": "has a URL",
	"GET /a\nget /SECRET":       "its line 2: methods are in capitals: write GET",
	"GET POST /a":               "no list of methods",
	"GET|POST /a":               "no list of methods",
	"!DELETE /a":                "no list of methods",
	"* /**\n-DELETE /**":        "cannot forbid",
	"DENY /admin/**":            "cannot forbid",
	"READ /v1/**":               "is no method",
	"GET /a/(shop|api)/**":      "regular expression",
	"GET /users/[0-9]+":         "regular expression",
	"GET /repos/$(ORG)/**":      "or a variable",
	"GET /a/** # read POST /b":  "a line of its own",
	"GET, /a":                   "no list of methods",
	"GET,* /a":                  "write it alone",
	"any /a":                    "write * for any",
	"- GET /a":                  "written as a list",
	`["GET /a"]`:                "written as a list",
	"GET /a, PUT /b":            "a line of its own",
	"GET /a,/b":                 "a line of its own",
	"GET /a,":                   "ends in a comma",
	"GET /a?key=SECRET":         "has a query",
	"GET /a#b":                  "has a query or a fragment",
	"GET /repos/{owner}":        "write * for any one segment",
	"GET /customers/:id":        "write * for any one segment",
	"GET /users/[id]/keys":      "write * for any one segment",
	"GET /SECRET*":              "a whole segment",
	"GET /a/***":                "a whole segment",
	"GET /a/../b":               "dot segment",
	"GET /a/%2E":                "dot segment",
	"GET //a":                   "doubled slash",
	"GET /a;b":                  "semicolon",
	"GET /a%2Fb":                "an encoded /",
	"GET /100%":                 "two hex digits",
	"GET /caf\u00e9":            "write it as %C3",
	"GET /a\x01":                "write it as %01",

	"GET /" + strings.Repeat("a", MaxAllowPath):           "the limit is 255",
	numbered("GET /%d", MaxAllowRules+1):                  "the limit of 128",
	numbered("M%d /", MaxAllowMethods+1):                  "the limit is 31",
	numbered("GET /%0254d", maxAllowPaths/MaxAllowPath+1): "the limit is 16384",
}

func numbered(format string, count int) (text string) {
	for i := range count {
		text += fmt.Sprintf(format+"\n", i)
	}
	return text
}

func TestRulesAreReadAsMeant(t *testing.T) {
	for text, want := range soundRules {
		if rules, err := ParseAllow(text); err != nil || JoinAllow(rules) != want {
			t.Errorf("%q: got %v, %v", text, rules, err)
		}
	}
}

func TestAFaultyRuleIsRefusedWithItsFixAndNotQuoted(t *testing.T) {
	for text, want := range faultyRules {
		if rules, err := ParseAllow(text); rules != nil || err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%.80q: got %v, %v, want %q", text, rules, err, want)
		}
	}
}

func TestSixtyFourOfTheLongestRulesFit(t *testing.T) {
	rules, err := ParseAllow(numbered("GET,PUT /%0254d", 64))
	testnet.Must(t, err)
	if got := AllowOf(AllowRecord(rules)); len(rules) != 64 || !slices.Equal(got, rules) {
		t.Errorf("the kernel has %d rules of %d, or others", len(got), len(rules))
	}
}

// The grammar of a line, written apart from the parser.
var (
	noRule   = regexp.MustCompile(`^[ \t]*(#(?s:.*))?$`)
	ruleForm = regexp.MustCompile(`^[ \t]*(\*|[-_A-Z0-9]{1,24}(?:[ \t]*,[ \t]*[-_A-Z0-9]{1,24})*)[ \t]+` +
		`((?:/(?:\*\*?|(?:[-\w.~!$&'()+,=:@\[\]|^]|%[[:xdigit:]]{2})+))*/?)(?:[ \t]*|[ \t]+#(?s:.*))$`)
	uselessPath   = regexp.MustCompile(`(?i)^$|,/|,$|/:\w+(/|$)|/\[\w+\](/|$)|/(\.|%2e|%20)+(/|$)|%([01].|2[35f]|3[bf]|5c|7f|c[01])|\([^/]*\|[^/]*\)|\]\+|\$\(`)
	noMethod      = regexp.MustCompile(`^(ANY|ALL|ALLOW|READ|WRITE|DENY|NOT?|EXCEPT|BLOCK|FORBID|DISALLOW|-.*)$`)
	ruleInComment = regexp.MustCompile(`(?s)[ \t]#(.*[ \t,])(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|\*)[ \t]/`)
	listItem      = regexp.MustCompile(`^[ \t]*-[ \t]`)
)

// byGrammar gives nil for a text that must be refused.
func byGrammar(text string) (rules []string) {
	isOneLine := !strings.ContainsAny(strings.TrimSpace(text), "\r\n")
	for _, line := range regexp.MustCompile("[\r\n]").Split(text, -1) {
		if noRule.MatchString(line) {
			continue
		}
		parts := ruleForm.FindStringSubmatch(line)
		if parts == nil || uselessPath.MatchString(parts[2]) || len(parts[2]) > 255 || listItem.MatchString(line) || isOneLine && ruleInComment.MatchString(line) {
			return nil
		}
		methods := slices.Compact(slices.Sorted(strings.FieldsSeq(strings.ReplaceAll(parts[1], ",", " "))))
		if slices.ContainsFunc(methods, noMethod.MatchString) {
			return nil
		}
		if rule := strings.Join(methods, ",") + " " + parts[2]; !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// A text is taken just if the grammar has it, and the kernel then gets exactly its rules.
func FuzzAllow(f *testing.F) {
	for _, texts := range []map[string]string{soundRules, faultyRules} {
		for text := range texts {
			f.Add(text[:min(len(text), 300)])
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		rules, err := ParseAllow(text)
		want := byGrammar(text)
		if err != nil {
			mayBeTooMany := len(want) > MaxAllowMethods || strings.Count(text, ",")+len(want) > MaxAllowMethods
			if rules != nil || want != nil && !mayBeTooMany || strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' || r > '~' }) {
				t.Fatalf("%q gave %v, %q", text, rules, err)
			}
			return
		}
		if got := JoinAllow(AllowOf(AllowRecord(rules))); len(want) == 0 || got != strings.Join(want, "; ") {
			t.Fatalf("%q is %q in the kernel, want %q", text, got, want)
		}
	})
}
