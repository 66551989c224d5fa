package secretfile_test

import (
	"fmt"
	"strings"
	"testing"

	"getkloak.io/kloak/cli/secretfile"
)

func TestFormsOfRulesReadAlike(t *testing.T) {
	const want = "[GET /a/** POST,PUT /b/* * /c] all"
	for name, rules := range map[string]string{
		"brackets": ` ["GET /a/**", "PUT,POST /b/*", "* /c"]`,
		"a list":   "\n      - GET /a/**  # read\n      - POST, PUT /b/*\n      - '* /c'",
		"a block":  " |\r\n      # read\r\n      GET /a/**\r\n\r\n      POST,PUT\t/b/*\r\n      * /c\r\n      GET /a/**",
	} {
		l, err := load(clean + "    mask: all\n    allow:" + rules + "\n")
		if err != nil || fmt.Sprint(l[0].Policy.Allow, l[0].Policy.Mask) != want {
			t.Errorf("%s: got %q, %v", name, describe(l), err)
		}
	}
	d, err := secretfile.ParseFlag("KEY@a.test", secretfile.FlagText{Allow: []string{"GET /a/**", "POST,PUT /b/*\n* /c"}, Mask: "all"})
	if got := fmt.Sprint(d.Policy.Allow, d.Policy.Mask); err != nil || got != want {
		t.Errorf("flags: got %s, %v", got, err)
	}
}

func TestFaultyRulesAreRefusedWithTheirLine(t *testing.T) {
	for written, want := range map[string]string{
		"allow:":                                   "line 8: secret KEY: allow: no rule is listed",
		"allow: []":                                "line 8: secret KEY: allow: no rule is listed",
		"allow: ''":                                "line 8: secret KEY: allow: no rule is listed",
		"allow:\n      # - GET /a":                 "line 8: secret KEY: allow: no rule is listed",
		"allow: [POST,PUT /b]":                     "line 8: secret KEY: allow: between brackets YAML cuts a rule at a comma",
		"allow:\n      - GET /a\n      - get /b":   "line 10: secret KEY: allow: methods are in capitals",
		"allow:\n      - GET: /a":                  "line 9: secret KEY: allow needs a list of rules",
		"allow:\n      - ! GET /a":                 "line 9: secret KEY: allow: a rule cannot forbid",
		"allow:\n      - !DELETE /a":               "line 9: secret KEY: allow: a rule cannot forbid",
		"allow:\n      - * /a":                     "line 9: YAML takes a word that starts with *",
		"allow: >\n      GET /a\n      PUT /b":     "line 8: secret KEY: allow: more follows the path",
		"allow: GET https://u:" + value + "@a.b/c": "line 8: secret KEY: allow: the rule has a URL",
		"allow: GET /a?key=" + value:               "line 8: secret KEY: allow: the path has a query",
		"alow: GET /a":                             "line 8: unknown key",
		"mask:":                                    "line 8: secret KEY: mask needs one piece of text",
		"mask: false":                              "line 8: secret KEY: mask: unknown mask",
	} {
		_, err := load(clean + "    " + written + "\n")
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), value) {
			t.Errorf("%q: got %v, want %s", written, err, want)
		}
	}
	if _, err := secretfile.ParseFlag("KEY@a.test", secretfile.FlagText{Allow: []string{""}}); err == nil {
		t.Error("an empty --allow was taken for none")
	}
}
