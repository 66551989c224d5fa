// Package diagnosis_test breaks a pod in many ways, reads what its owner would, and follows the advice.
package diagnosis_test

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/cli/explain"
	"getkloak.io/kloak/maps/diagnosis"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func TestMain(m *testing.M) { testnet.Main(m, dataplane.Install) }

const (
	curl       = "curl -s -m 60 "
	withBearer = curl + `-H "Authorization: Bearer $KEY" `
	plain      = withBearer + "${URL}"
)

// story is a pod whose secret is right for a server, until something is broken.
type story struct {
	*testing.T
	server *testnet.Server
	spec   dataplane.Spec
	secret *dataplane.Secret
	others []*dataplane.Secret
	pod    *dataplane.Pod
	hints  diagnosis.Hints

	script  string                   // what the client does, with $KEY, $HOST, $ADDR and $URL
	client  func()                   // runs instead, if it is set
	arrived func(output string) bool // whether the server got the value, if its requests do not tell
}

// newServer is under a domain of its own, so that no two are siblings.
func newServer(t *testing.T) *testnet.Server {
	host := testnet.NewHost(t)
	name := "api." + strings.ToLower(dataplane.Token(10)) + ".test"
	return testnet.StartGo(t, host.Alias(t, name), testnet.ServerOptions{})
}

func newStory(t *testing.T) *story {
	s := &story{T: t, server: newServer(t), script: plain}
	s.spec = dataplane.Spec{Hosts: s.server.Name}
	s.secret = dataplane.NewSecret(t, s.spec)
	s.pod = dataplane.NewPod(t, s.secret)
	return s
}

// addSecret binds another, and gives a function that uses it.
func (s *story) addSecret(server *testnet.Server) (use func()) {
	other := dataplane.NewSecret(s, dataplane.Spec{Hosts: server.Name})
	s.others = append(s.others, other)
	s.pod.Bind(s, append(s.others, s.secret)...)
	return func() {
		testnet.Must(s, s.pod.DialTLS(s, server).Exchange(server.Get("X-Api-Key: "+other.Placeholder)))
		if got := server.Only(s).Header.Get("X-Api-Key"); got != other.Value {
			s.Fatalf("the other secret arrived as %q", got)
		}
	}
}

func (s *story) setPolicy(change func(*dataplane.Spec)) {
	change(&s.spec)
	s.secret.SetPolicy(s, s.spec)
}

// serve puts another server on the host, which must be on another port.
func (s *story) serve(options testnet.ServerOptions) {
	s.server = testnet.StartGo(s, s.server.Host, options)
}

// send runs the client, and reports whether the server got the value and no placeholder.
func (s *story) send() bool {
	var output string
	if s.client != nil {
		s.client()
	} else {
		output = s.pod.Run(s, "env", "KEY="+s.secret.Placeholder, "HOST="+s.server.Name, "ADDR="+s.server.Addrs[0].String(),
			"URL="+s.server.URL("/"), "sh", "-c", s.script+"; true")
	}
	if s.arrived != nil {
		return s.arrived(output)
	}
	got := fmt.Sprint(s.server.Take())
	return strings.Contains(got, s.secret.Value) && !strings.Contains(got, s.secret.Placeholder)
}

func (s *story) explain(wording diagnosis.Wording) (explain.Report, string) {
	info, hints := s.pod.Info(s), s.hints
	hints.Wording = wording
	secrets, err := dataplane.Loader.State().Secrets()
	testnet.Must(s, err)
	report := explain.Explain(explain.Facts{Pod: &info, Attached: true, Secrets: secrets, Hints: hints})
	var text strings.Builder
	testnet.Must(s, report.Print(&text))
	for _, secret := range append(s.others, s.secret) {
		if lower := strings.ToLower(text.String()); strings.Contains(text.String(), secret.Value) || strings.Contains(lower, strings.ToLower(secret.Placeholder[:12])) {
			s.Errorf("a value or a placeholder is in:\n%s", &text)
		}
	}
	return report, text.String()
}

func (s *story) wantSwapping(when string) {
	s.Helper()
	if report, text := s.explain(diagnosis.Annotations); !report.Swapping {
		s.Fatalf("%s the owner reads:\n%s", when, text)
	}
}

// wantFirst checks the first thing that the owner reads, in a cluster and under run, and gives its fix.
func (s *story) wantFirst(state diagnosis.State, reason string, says ...string) (fix string) {
	s.Helper()
	report, text := s.explain(diagnosis.Annotations)
	first := report.Secrets[0]
	if report.Swapping || first.State != state || first.Reason != reason || first.Secret != s.secret.Name() {
		s.Fatalf("want %s with the reason %q first, and the owner reads:\n%s%+v", state, reason, text, s.pod.Info(s).Sightings)
	}
	fill := strings.NewReplacer("$HOST", s.server.Name, "$ADDR", s.server.Addrs[0].String())
	for _, part := range says {
		if part = fill.Replace(part); !strings.Contains(first.Cause+first.Fix, part) {
			s.Errorf("%q is not in:\n%s", part, text)
		}
	}
	for _, other := range report.Secrets[1:] {
		if other.State != diagnosis.Swapping {
			s.Errorf("a secret that works is not said to:\n%s", text)
		}
	}
	underRun, _ := s.explain(diagnosis.Flags)
	if f := underRun.Secrets[0]; ofClusters.MatchString(f.Cause + f.Fix) {
		s.Errorf("under run the user reads: %s %s", f.Cause, f.Fix)
	}
	s.Logf("%s %s", first.Cause, first.Fix)
	return first.Fix
}

var ofClusters = regexp.MustCompile(`getkloak\.io|\b(pod|node|agent|cluster|Secret)\b`)

// follow changes the policy or the agent's flags, as the fix says in so many words.
func follow(s *story, fix string) {
	for pattern, apply := range map[string]func(words []string){
		`places \(getkloak.io/in\) to "(.*?)"`:             func(w []string) { s.spec.In = strings.Replace(w[1], "NAME", "X-Note", 1) },
		`add (\S+[.]\S+) to the secret's hosts`:            func(w []string) { s.spec.Hosts += "," + w[1] },
		`If (\S+) is the host's own address`:               func(w []string) { s.spec.Hosts += "," + w[1] },
		`If (\S+) is right, write it in place of (\S+)`:    func(w []string) { s.spec.Hosts = strings.Replace(s.spec.Hosts, w[2], w[1], 1) },
		`add (\d+) to the secret's ports`:                  func(w []string) { s.spec.Port += "," + w[1] },
		`(\S+) added to the agent's --trusted-proxies`:     func(w []string) { dataplane.TrustProxy(s, w[1]) },
		`(\S+) added to the agent's --trusted-dns-servers`: func(w []string) { dataplane.Trust(s, netip.MustParseAddr(w[1])) },
	} {
		if words := regexp.MustCompile(pattern).FindStringSubmatch(fix); words != nil {
			apply(words)
			for _, list := range []string{s.spec.In, s.spec.Hosts, s.spec.Port} {
				if items := strings.Split(list, ","); slices.Contains(items[:len(items)-1], items[len(items)-1]) {
					s.Errorf("this advises what is set already: %s", fix)
				}
			}
			s.secret.SetPolicy(s, s.spec)
			return
		}
	}
	s.Fatalf("no setting is named in %q", fix)
}
