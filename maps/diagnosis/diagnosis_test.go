package diagnosis

import (
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/secrets"
)

func ago(d time.Duration) time.Time { return time.Now().Add(-d) }

func saw(what, host string, port uint16) maps.Sighting {
	at := ago(time.Second)
	return maps.Sighting{What: what, Host: host, Addr: netip.MustParseAddr("192.0.2.1"), Port: port, First: at, Last: at}
}

// diagnose is for a pod with one secret.
func diagnose(t *testing.T, hosts, in string, binding maps.Binding, hints Hints, seen ...maps.Sighting) Finding {
	t.Helper()
	rules, hostsErr := secrets.ParseHosts(hosts)
	places, placesErr := secrets.ParsePlaces(in)
	if hostsErr != nil || placesErr != nil {
		t.Fatal(hostsErr, placesErr)
	}
	binding.Secret = "key"
	pod := maps.PodInfo{Bindings: []maps.Binding{binding}, Sightings: seen}
	return Diagnose(pod, []maps.SecretInfo{{Name: "other"}, {Name: "key", Tag: "BCDjkEFG", Hosts: rules, In: places}}, hints)[0]
}

func TestWhichNamesAreNearMisses(t *testing.T) {
	for _, c := range []struct{ hosts, asked, reason string }{
		{"api.exmaple.com", "api.example.com", mistypedHost},
		{"api.openia.con", "api.openai.com", mistypedHost},
		{"*.exmaple.com", "a.b.example.com", mistypedHost},
		{"github.com", "api.github.com", siblingHost},
		{"api.example.com", "api.eu.example.com", siblingHost},
		{"*.example.com", "example.com", siblingHost},
		{"vault.tools", "vault.tools.svc.cluster.local", siblingHost},
		{"api.github.com", "api.stripe.com", ""},
		{"api.x.ai", "api.z.io", ""},
		{"shop.co.uk", "bank.co.uk", ""},
		{"alice.github.io", "robert.github.io", ""},
		{"bedrock.eu-west-1.amazonaws.com", "sts.amazonaws.com", ""},
		{"db.prod.svc.cluster.local", "mq.prod.svc.cluster.local", ""},
	} {
		f := diagnose(t, c.hosts, "", maps.Binding{}, Hints{}, saw(maps.SignOtherName, c.asked, 443))
		if f.Reason != c.reason || (f.State == Failing) != (c.reason != "") || !strings.Contains(f.Cause, c.asked) {
			t.Errorf("%s for %s: got %+v, want the reason %q", c.asked, c.hosts, f, c.reason)
		}
	}
}

func TestWhatTimesMakeOfASecret(t *testing.T) {
	refused := func(first, last time.Duration) *maps.Sighting {
		return &maps.Sighting{What: "in_url", First: ago(first), Last: ago(last)}
	}
	const minute, day = time.Minute, 24 * time.Hour
	for name, c := range map[string]struct {
		maps.Binding
		want State
	}{
		"never used":                 {maps.Binding{}, NoEvidence},
		"swapped lately":             {maps.Binding{FirstSwap: ago(day), LastSwap: ago(minute)}, Swapping},
		"swapped long ago":           {maps.Binding{FirstSwap: ago(day), LastSwap: ago(2 * Recent)}, NoEvidence},
		"refused long ago":           {maps.Binding{Refusal: refused(day, day)}, Failing},
		"refused since":              {maps.Binding{FirstSwap: ago(day), LastSwap: ago(2 * minute), Refusal: refused(minute, minute)}, Failing},
		"refused once":               {maps.Binding{FirstSwap: ago(day), LastSwap: ago(0), Refusal: refused(minute, minute)}, Swapping},
		"refused among swaps":        {maps.Binding{FirstSwap: ago(day), LastSwap: ago(0), Refusal: refused(day, minute)}, Failing},
		"no longer refused":          {maps.Binding{FirstSwap: ago(day), LastSwap: ago(0), Refusal: refused(day, 6*minute)}, Swapping},
		"swapped for the first time": {maps.Binding{FirstSwap: ago(0), LastSwap: ago(0), Refusal: refused(day, minute)}, Swapping},
	} {
		if f := diagnose(t, "api.example.com", "", c.Binding, Hints{}); f.State != c.want {
			t.Errorf("%s: got %+v, want %s", name, f, c.want)
		}
	}
}

func TestWhichFaultsConcernASecret(t *testing.T) {
	const host = "api.example.com"
	for _, c := range []struct {
		hosts, in string
		seen      maps.Sighting
		fails     bool
	}{
		{host, "", saw("no_key", host, 443), true},
		{host, "", saw("no_key", "api.other.com", 443), false},
		{host + ",192.0.2.0/24", "", saw("no_key", "", 443), true},
		{"198.51.100.0/24", "", saw("no_key", "", 443), false},
		{"*", "", saw("no_key", host, 443), true},
		{"*", "", saw("not_tls", host, 80), false},
		{host, "", saw("response_unread", host, 443), false},
		{host, "", saw("dns_unsolicited", host, 53), false},
		{host, "login", saw("not_http", host, 4222), true},
		{host, "login", saw("not_http", host, redisPort), false},
		{host, "anywhere", saw("not_http", host, 4222), false},
		{host, "", saw(maps.SignUnresolvedHost, host, 443), true},
		{host + ",192.0.2.1", "", saw(maps.SignUnresolvedHost, host, 443), false},
	} {
		if f := diagnose(t, c.hosts, c.in, maps.Binding{}, Hints{}, c.seen); (f.State == Failing) != c.fails {
			t.Errorf("%+v: got %+v", c, f)
		}
	}
}

func TestEveryRefusalIsWordedForItsReaderAndHoldsOnlyHarmlessText(t *testing.T) {
	printable, ofClusters := regexp.MustCompile(`^[ -~]+$`), regexp.MustCompile(`getkloak\.io|\b(pod|node|agent)\b`)
	for _, reason := range maps.Reasons() {
		for _, wording := range []Wording{Annotations, Flags} {
			refusal := saw(reason.String(), "\x1b[2J\u202e\n.xbcdjkefgvvv.example.com", 443)
			f := diagnose(t, "api.other.com", "", maps.Binding{Refusal: &refusal}, Hints{Wording: wording})
			text := f.Cause + " " + f.Fix
			if reason.IsRefusal() && (f.Fix == "" || !printable.MatchString(text) || strings.Contains(text, "bcdjkefg") || wording == Flags && ofClusters.MatchString(text)) {
				t.Errorf("%s: got %q", reason, text)
			}
		}
	}
}

func TestAProxyIsNotOfferedAsTheSecretsHost(t *testing.T) {
	seen := saw(maps.SignOtherName, "proxy.corp.example", 0)
	if f := diagnose(t, "api.corp.example", "", maps.Binding{}, Hints{}, seen); f.Reason != siblingHost {
		t.Errorf("with no proxy, got %+v", f)
	}
	if f := diagnose(t, "api.corp.example", "", maps.Binding{}, Hints{Proxy: "http://proxy.corp.example:8080"}, seen); f.State != NoEvidence {
		t.Errorf("got %+v", f)
	}
}

func TestAProxyIsNamedWithoutItsLogin(t *testing.T) {
	hints, seen := Hints{Proxy: "https://alice:sesame@gate.corp.example:8443"}, saw(maps.SignOtherName, "gate.corp.example", 8443)
	f := diagnose(t, "api.example.com", "", maps.Binding{}, hints, seen)
	if text := f.Cause + f.Fix; f.Reason != unsupportedProxy || !strings.Contains(text, "https://gate.corp.example:8443") || strings.Contains(text, "sesame") {
		t.Errorf("got %+v", f)
	}
	hints.NoProxy = ".example.com"
	if f := diagnose(t, "api.example.com", "", maps.Binding{}, hints, seen); f.State != NoEvidence {
		t.Errorf("with the host in NO_PROXY, got %+v", f)
	}
}
