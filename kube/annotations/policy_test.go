package annotations

import (
	"fmt"
	"strings"
	"testing"
)

func TestEachKeyHasItsPolicy(t *testing.T) {
	const common = "[api.example.test] [] [auth]"
	long := strings.Repeat("k", 70)
	for name, tt := range map[string]struct {
		keys        []string
		annotations entries
		want        []string // for each key its policy, or a part of its fault
	}{
		"two hosts":              {[]string{"a", "b"}, entries{Hosts + ".a": "a.test", Hosts + ".b": "\ufeffb.test\r\n"}, []string{"[a.test] [] [auth]", "[b.test] [] [auth]"}},
		"the rest is inherited":  {[]string{"a", "b"}, entries{Port: "443", In + ".b": "login", Port + ".b": "6380"}, []string{"[api.example.test] [443] [auth]", "[api.example.test] [6380] [login]"}},
		"dots in a key":          {[]string{".npmrc", "a.b"}, entries{Hosts + "..npmrc": "a.test", Hosts + ".a.b": "b.test"}, []string{"[a.test]", "[b.test]"}},
		"letter case":            {[]string{"API_KEY"}, entries{Hosts + ".api_key": "a.test"}, []string{"[a.test]"}},
		"its own spelling first": {[]string{"KEY", "key"}, entries{Hosts + ".key": "a.test"}, []string{common, "[a.test]"}},
		"a long key":             {[]string{long}, entries{(Hosts + "." + long)[:len(Prefix)+63]: "a.test"}, []string{"[a.test]"}},
		"a key that ends in _":   {[]string{"key_"}, entries{Hosts + ".key": "a.test"}, []string{"[a.test]"}},
		"doing without":          {[]string{"a", "b"}, entries{KeepPrefix: "ghp_", Match: "=(.*)", MaxLength: "9", KeepPrefix + ".a": "", Match + ".a": "", MaxLength + ".a": ""}, []string{common, "matches nothing"}},

		"a faulty host":       {[]string{"a", "b"}, entries{Hosts + ".a": "https://a.test"}, []string{`getkloak.io/hosts.a: `, common}},
		"empty hosts":         {[]string{"a", "b"}, entries{Hosts + ".a": ""}, []string{"no host is listed", common}},
		"a misspelt name":     {[]string{"a", "b"}, entries{Prefix + "host.a": "a.test"}, []string{"write getkloak.io/hosts.a", common}},
		"a misspelt domain":   {[]string{"a", "b"}, entries{"kloak.io/port.b": "443"}, []string{common, "write getkloak.io/port.b"}},
		"no policy's name":    {[]string{"a", "b"}, entries{Enabled + ".a": "false"}, []string{"can have only its own", common}},
		"a misspelt key":      {[]string{"stripe", "token"}, entries{Hosts + ".tokn": "a.test"}, []string{common, "write getkloak.io/hosts.token"}},
		"a key like no other": {[]string{"first", "second"}, entries{Hosts + ".first": "a.test", Hosts + ".github": "b.test"}, []string{"[a.test]", "has no key github"}},
		"two long keys":       {[]string{"a", long + "1", long + "2"}, entries{ForKey(Hosts, long): "a.test"}, []string{common, "could be for", "could be for"}},
		"written twice":       {[]string{"key"}, entries{Hosts + ".key": "a.test", Hosts + ".KEY": "b.test"}, []string{"are both for it"}},
		"not protected":       {[]string{"a", "b"}, entries{Keys: "a", Hosts + ".b": "b.test"}, []string{common, "is not listed in getkloak.io/keys"}},
	} {
		data := entries{}
		for _, key := range tt.keys {
			data[key] = value
		}
		protection, err := ReadSecret(newSecret(tt.annotations, data), nil, Defaults{})
		if err != nil || len(protection.Keys) != len(tt.want) {
			t.Fatalf("%s: got %s, %v", name, describe(protection), err)
		}
		for i, key := range protection.Keys {
			got := fmt.Sprint(key.Policy.Hosts, key.Policy.Ports, key.Policy.In.List())
			if key.Fault != nil {
				got = key.Fault.Error()
			}
			if !strings.Contains(got, tt.want[i]) || (key.Fault == nil) != strings.HasPrefix(tt.want[i], "[") {
				t.Errorf("%s: key %s has %q, want %q", name, key.Name, got, tt.want[i])
			}
		}
	}
}

func TestAKeysPolicyMayOutliveIt(t *testing.T) {
	own := entries{Hosts + ".key2": "b.test"}
	shadow := shadowOf(t, newSecret(own, entries{"key1": value, "key2": value}))
	for range 2 {
		shadow = shadowOf(t, newSecret(own, entries{"key1": value}), shadow)
	}
	_, faults := renew(t, newSecret(own, entries{"key1": value}), nil)
	wantError(t, faults, "write getkloak.io/hosts.key1")
}

func TestAKeysPolicyBelongsOnTheSecret(t *testing.T) {
	own := marked(nil, entries{Hosts + ".key": "a.test"})
	wantError(t, CheckPod(own), "put it on the Secret")
	if SecretEnabled(own) || !HasPolicy(own) {
		t.Error("it enables a Secret, or does not count as a policy")
	}
}

func TestRulesAndMasksOfEachKey(t *testing.T) {
	const rule = "GET /a"
	for name, tt := range map[string]struct {
		annotations entries
		a, b        string // the key's rules and mask, or a part of its fault
	}{
		"neither":           {entries{}, "[] start", "[] start"},
		"for all keys":      {entries{Allow: "\ufeff# read\r\nGET /a\r\nPUT, POST /b/*\r\n", Mask: "All\n"}, "[GET /a POST,PUT /b/*] all", "[GET /a POST,PUT /b/*] all"},
		"for one key":       {entries{Allow: rule, Allow + ".b": "* /**", Mask: "off", Mask + ".b": ""}, "[GET /a] off", "[* /**] start"},
		"empty":             {entries{Allow: ""}, "no rule is listed", "no rule is listed"},
		"empty for one key": {entries{Allow: rule, Allow + ".b": " \n"}, "[GET /a] start", "getkloak.io/allow.b: no rule is listed"},
		"only a comment":    {entries{Allow + ".a": "# GET /a"}, "no rule is listed", "[] start"},
		"one bad rule":      {entries{Allow + ".a": "GET /a\nget /b"}, "its line 2: methods are in capitals: write GET", "[] start"},
		"a misspelt name":   {entries{Prefix + "alow.a": rule}, "write getkloak.io/allow.a", "[] start"},
		"a misspelt key":    {entries{Allow + ".token": rule}, "has no key token", "has no key token"},
		"a login":           {entries{Allow: rule, In + ".b": "login"}, "[GET /a] start", "a login has no method or path"},
		"an unknown mask":   {entries{Mask + ".a": "true"}, "write start, all or off", "[] start"},
	} {
		protection, err := ReadSecret(newSecret(tt.annotations, entries{"a": value, "b": value}), nil, Defaults{})
		for i, want := range []string{tt.a, tt.b} {
			got, fault := "", err
			if err == nil {
				key := protection.Keys[i]
				got, fault = fmt.Sprint(key.Policy.Allow, key.Policy.Mask), key.Fault
			}
			if fault != nil {
				got = fault.Error()
			}
			if !strings.Contains(got, want) || (fault == nil) != strings.HasPrefix(want, "[") {
				t.Errorf("%s: key %d has %q, want %q", name, i, got, want)
			}
		}
	}
}
