package maps

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/testnet"
)

var proxyLists = map[string]string{
	"":                                 "[]",
	"10.0.0.5":                         "[10.0.0.5]",
	"10.0.0.5:3128, 10.0.0.5:3128,":    "[10.0.0.5:3128]",
	"10.8.0.0/24:8080 10.9.0.0/16":     "[10.8.0.0/24:8080 10.9.0.0/16]",
	"fd00::7,[fd00::7]:3128,[fd00::8]": "[fd00::7 [fd00::7]:3128 fd00::8]",
	"[fd00::/120]":                     "[fd00::/120]",
	"[fd00::/64]:3128,::ffff:10.0.0.5": "[[fd00::/64]:3128 10.0.0.5]",
	"Squid.egress.svc.cluster.local.":  "[squid.egress.svc.cluster.local]",
	"HTTP://proxy.corp:3128/":          "[proxy.corp:3128]",
	"http://me:sesame@[fd00::7]":       "[[fd00::7]:80]",
	"me:sesame@proxy.corp:3128":        "[proxy.corp:3128]",

	"https://me:sesame@proxy.corp":  "use the proxy's http:// port",
	"socks5://proxy.corp:1080":      "starts with socks5://",
	"http://proxy.corp/proxy.pac":   "write http://HOST:PORT",
	"http://me:sesame/1@proxy.corp": "percent-encode",
	"me:sesame,1@proxy.corp":        "write HOST:PORT",
	"me:1/sesame 1@proxy.corp":      "write HOST:PORT",
	"proxy.corp:0":                  "from 1 to 65535",
	"proxy.corp:65536":              "from 1 to 65535",
	"proxy.corp:squid":              "from 1 to 65535",
	"*":                             "would let a pod choose",
	"*.corp:3128":                   "would let a pod choose",
	"0.0.0.0/0:3128":                "would let a pod choose",
	"10.0.0.5/24":                   "write 10.0.0.0/24",
	"squid:3128":                    "write it in full",
	"http://squid.egress.svc:3128":  "write it in full",

	strings.Join(strings.Split("abcdefghijklmnopq", ""), ".test,") + ".test": "limit of 16 names",
}

func TestProxiesAsTheyAreWritten(t *testing.T) {
	for list, want := range proxyLists {
		proxies, err := ParseProxies(list)
		if want[0] == '[' && (err != nil || fmt.Sprint(proxies) != want) || want[0] != '[' && !strings.Contains(fmt.Sprint(err), want) ||
			strings.Contains(fmt.Sprint(err), "sesame") {
			t.Errorf("%q gives %v (%v), want %s", list, proxies, err, want)
		}
	}
}

func TestProxiesAreSyncedAndTheirNamesLearned(t *testing.T) {
	s, d := smallState(t), Desired{Pods: []Pod{podOf(1)}}
	for _, list := range []string{"10.0.0.5 [fd00::/64]:3128 a.test:80 b.test", "10.0.0.5:3128 b.test", ""} {
		var err error
		d.Proxies, err = ParseProxies(list)
		testnet.Must(t, err)
		testnet.Must(t, restarted(s).Sync(d))
		proxies, err := s.Proxies()
		if testnet.Must(t, err); fmt.Sprint(proxies) != "["+list+"]" {
			t.Errorf("%q is read back as %v", list, proxies)
		}
		for _, name := range []string{"a.test", "b.test"} {
			places, _ := s.Map(bpf.StateMapPodRules).LookupBytes(bpf.StatePodRuleKey{Pod: 1, Rule: secrets.TextID(name)})
			if (string(places) == "\x00\x00\x00\x00") != strings.Contains(list, name) {
				t.Errorf("with %q, the pod's rule for %s has the places %v", list, name, places)
			}
		}
		if writes := countWrites(t, restarted(s), d); writes > 0 {
			t.Errorf("with %q, a second sync wrote %d times", list, writes)
		}
	}
}

// What is accepted must read back the same, and be where a client would go with that URL.
func FuzzParseProxy(f *testing.F) {
	for list := range proxyLists {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, text string) {
		proxy, err := ParseProxy(text)
		if err != nil {
			return
		}
		if again, err := ParseProxy(proxy.String()); err != nil || again != proxy {
			t.Fatalf("%q gives %v, and that %v (%v)", text, proxy, again, err)
		}
		if u, err := url.Parse(text); err == nil && u.Port() != "" {
			if direct, err := ParseProxy(u.Host); err != nil || direct != proxy {
				t.Fatalf("%q gives %v, and its host %v (%v)", text, proxy, direct, err)
			}
		}
	})
}
