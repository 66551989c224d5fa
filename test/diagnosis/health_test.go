package diagnosis_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"getkloak.io/kloak/maps/diagnosis"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func TestWhatAHealthyPodDoesBesideGivesNoWarning(t *testing.T) {
	for name, besides := range map[string]func(*story) string{
		"a request with no credential":   func(*story) string { return curl + "$URL" },
		"a token that is not Kloak's":    func(*story) string { return "KEY=AKIA" + strings.ToUpper(dataplane.Token(40)) + "; " + plain },
		"letters before the placeholder": func(*story) string { return "KEY=AKIA$KEY; " + plain + " $URL" },
		"a sibling at the same address": func(s *story) string {
			return curl + "-k https://" + s.server.Alias(s, "www."+s.server.Name).Name
		},
		"another site": func(s *story) string { return curl + newServer(s.T).URL("/") },
		"cleartext to a port that the secret lacks": func(s *story) string {
			s.setPolicy(func(spec *dataplane.Spec) { spec.Port = "443" })
			return plain + "; " + curl + testnet.StartGo(s, s.server.Host, testnet.ServerOptions{Cleartext: true}).URL("/")
		},
		"a rotation": func(s *story) string {
			s.secret.Rotate(s)
			return "true"
		},
		"a WebSocket with the credential in its request": func(s *story) string {
			inWebSocketFrame(s)
			inWebSocketUpgrade(s, "")
			return ""
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStory(t)
			s.send()
			s.script = besides(s)
			s.send()
			s.wantSwapping("after that")
		})
	}
}

func TestWithNoEvidenceTheOwnerReadsHowFarTrafficGot(t *testing.T) {
	for name, c := range map[string]struct{ script, says string }{
		"nothing sent":            {"true", "has not looked up $HOST"},
		"an unrelated host":       {withBearer + "https://$OTHER", "It has asked for $OTHER"},
		"no connection":           {"getent hosts $HOST", "no TCP connection"},
		"another name there":      {withBearer + "-k --connect-to ::$HOST: https://other.test/", "asked there for other.test"},
		"a hash":                  {"KEY=$(echo $KEY | md5sum); " + plain, "not hashed"},
		"a placeholder in a name": {withBearer + "-k --resolve $KEY.test:443:$OTHER_ADDR https://$KEY.test", `"***.test"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, other := newStory(t), newServer(t)
			fill := strings.NewReplacer("$OTHER_ADDR", other.Addrs[0].String(), "$OTHER", other.Name)
			s.script = fill.Replace(c.script)
			s.send()
			s.wantFirst(diagnosis.NoEvidence, "", fill.Replace(c.says))
		})
	}
}

func TestRequestsThatWorkDoNotHideThoseThatFailBesideThem(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	// The failures must span more than it takes to read the diagnosis.
	s.script = plain + "; " + curl + "$URL?key=$KEY; sleep 5; " + curl + "$URL?key=$KEY; " + plain
	began := time.Now()
	s.send()
	s.wantFirst(diagnosis.Failing, "in_url", "Other requests have been swapped")
	testnet.Eventually(t, "the failure to pass", func() bool {
		report, _ := s.explain(diagnosis.Annotations)
		return report.Swapping
	})
	if stood := time.Since(began); stood < 10*time.Second {
		t.Errorf("failures over 5 s were forgotten %s after the first", stood)
	}
}

func TestAChangeOfPolicyIsNoEvidenceOfASwap(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	s.script = plain + "; " + curl + "$URL?key=$KEY"
	s.send()
	follow(s, s.wantFirst(diagnosis.Failing, "in_url"))
	s.wantFirst(diagnosis.NoEvidence, "", "has not been sent since its value or its policy changed")
}

// Go's client sends a path once, and from then on its index in the server's table.
func TestAPlaceholderInAnHTTP2TableIsRefusedEachTimeUntilTheFix(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	client := &http.Client{Transport: s.pod.Transport(t, true)}
	s.client = func() {
		response, err := client.Get(s.server.URL("/?key=" + s.secret.Placeholder))
		testnet.Must(t, err)
		testnet.Must(t, response.Body.Close())
	}
	const requests = 4
	for range requests {
		if s.send() {
			t.Fatal("a value went out in a URL")
		}
	}
	if refusals := s.pod.Count(t, "in_url"); refusals != requests {
		t.Errorf("%d of %d refusals were counted", refusals, requests)
	}
	follow(s, s.wantFirst(diagnosis.Failing, "in_url"))
	if !s.send() {
		t.Error("after the fix the placeholder still goes out")
	}
	s.wantSwapping("after the fix")
}

func TestEvidenceGoesWithItsPlaceholder(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	s.send()
	s.wantSwapping("at first")
	s.pod.Bind(t)
	s.pod.Bind(t, s.secret)
	if binding := s.pod.Info(t).Bindings[0]; !binding.LastSwap.IsZero() {
		t.Errorf("after it was unbound the kernel still has %+v", binding)
	}
}
