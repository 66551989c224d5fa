package cli

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/cli/explain"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// story is a pod whose secret is right for a server, until a test breaks something.
type story struct {
	*testing.T
	server *testnet.Server
	secret *dataplane.Secret
	pod    *dataplane.Pod
}

func newStory(t *testing.T) *story {
	s := &story{T: t, server: startServer(t)}
	s.secret = dataplane.NewSecret(t, dataplane.Spec{Value: value, Hosts: s.server.Name, Port: "443"})
	s.pod = dataplane.NewPod(t, s.secret)
	return s
}

// sh runs a script in the pod, which may fail. It has $KEY, $HOST and $URL.
func (s *story) sh(script string) {
	s.pod.Run(s, "env", "KEY="+s.secret.Placeholder, "HOST="+s.server.Name, "URL="+s.server.URL("/"), "sh", "-c", script+"; true")
}

func (s *story) explain(status int, flags string) explain.Report {
	stdout, _ := finish(s.T, ctl(s.T, fmt.Sprintf("explain %s -o json %s", s.pod.Info(s).Name, flags)), status)
	return decode[explain.Report](s.T, stdout)
}

func sending(script string) func(*story) { return func(s *story) { s.sh(script) } }

// Package diagnosis_test has the other ways in which a pod breaks.
func TestExplainStopsAtTheBrokenStep(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		breakIt           func(*story)
		step, reason, say string
	}{
		"detached":      {func(s *story) { testnet.Must(s, dataplane.Loader.DetachPod(s.pod.Network.ID)) }, "enabled", "", "agent runs"},
		"unbound":       {func(s *story) { s.pod.Bind(s) }, "bound", "", "getkloak.io/enabled"},
		"no lookup":     {sending("true"), "dns", "", "has not looked up"},
		"no connection": {sending("getent hosts $HOST"), "host", "", "virtual-ip"},
		"unprobed library": {func(s *story) {
			s.pod = dataplane.NewUnprobedPod(s, s.secret)
			s.sh(curl + "$URL")
		}, "library", "no_key", "kloakctl inspect"},
		"another Host": {sending(curl + "--http1.1 -H 'Host: other.test' $URL"), "policy", "wrong_host_header", "names in the request"},
		"in the URL":   {sending("curl -s $URL?key=$KEY"), "place", "in_url", "getkloak.io/in"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStory(t)
			c.breakIt(s)
			report := s.explain(1, "")
			last := report.Steps[len(report.Steps)-1]
			if report.Swapping || last.OK || last.Name != c.step || last.Reason != c.reason {
				t.Errorf("got %+v, want step %s broken with reason %q", report, c.step, c.reason)
			}
			wantIn(t, last.Cause+last.Fix, c.say)
		})
	}
}

func TestExplainForgetsWhatHasBeenFixed(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	s.sh("curl -s $URL?key=$KEY")
	s.explain(1, "")
	s.secret.SetPolicy(t, dataplane.Spec{Hosts: s.server.Name, In: "url"})
	s.sh("curl -s $URL?key=$KEY")
	want(t, "swapping", s.explain(0, "").Swapping, true)
	want(t, "steps for a secret that the pod lacks", len(s.explain(1, "--secret other").Steps), 2)

	stdout, _ := finish(t, ctl(t, "explain no/such-pod"), 1)
	wantIn(t, stdout, "BROKEN  enabled", "Fix:   Run this on the pod's node")
}

func TestRunExplainsAtExit(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	_, stderr := finish(t, run(t, "--explain --secret KEY@"+server.Name, "sh", "-c", "curl -s "+server.URL("/?key=$KEY")+"; exit 3"), 3)
	wantIn(t, stderr, "Pod run/sh is not swapping", "BROKEN  place", `(--in, or "in:" in the secrets file) to "auth,url"`)
}

func TestRunTellsOfARefusalOnceWithNoFlag(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	refused, swapped := "curl -s "+server.URL("/?key=$KEY")+";", curl+server.URL("/")+";"
	const warning = "warning: secret KEY was not swapped (in_url)"
	for script, times := range map[string]int{refused + refused: 1, refused + swapped: 1, swapped: 0, "true": 0} {
		_, stderr := finish(t, run(t, "--secret KEY@"+server.Name, "sh", "-ec", script), 0)
		if strings.Count(stderr, warning) != times || strings.Contains(stderr, "fix: ") != (times > 0) || strings.Contains(stderr, "getkloak.io") {
			t.Errorf("after %s kloakctl said:\n%s", script, stderr)
		}
	}

	cmd := run(t, "--secret KEY@"+server.Name, "sh", "-ec", refused+"read line;"+refused)
	input, err := cmd.StdinPipe()
	testnet.Must(t, err)
	p := start(t, cmd)
	testnet.Eventually(t, "a warning while the command runs", func() bool { return strings.Contains(p.stderr.String(), warning) })
	fmt.Fprintln(input)
	want(t, "the status", p.wait().ExitStatus(), 0)
	want(t, "the number of warnings", strings.Count(p.stderr.String(), warning), 1)
}

func TestRunTellsOfEachRequestThatItsRulesRefuse(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	remove, get := curl+"-X DELETE "+server.URL("/shop")+";", curl+server.URL("/user")+";"
	cmd := run(t, "--secret KEY@"+server.Name, "sh", "-ec", remove+"read line;"+get+get)
	cmd.Args = slices.Insert(cmd.Args, slices.Index(cmd.Args, "--"), "--allow", "GET /repos/**")
	input, err := cmd.StdinPipe()
	testnet.Must(t, err)
	p := start(t, cmd)
	testnet.Eventually(t, "the first warning", func() bool { return strings.Contains(p.stderr.String(), "DELETE /shop") })
	fmt.Fprintln(input)
	want(t, "the status", p.wait().ExitStatus(), 0)
	wantIn(t, p.stderr.String(), "GET /user", "from 3 requests in all")
	want(t, "the number of warnings", strings.Count(p.stderr.String(), "warning"), 2)
}

func TestRunTellsOfAValueThatComesBack(t *testing.T) {
	t.Parallel()
	server := testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/response_unread" {
			w.Header().Set("Content-Encoding", "br")
		}
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, r.Header.Get("Authorization"))
	})})
	for _, reason := range []string{"masked", "response_unread"} {
		request := `curl -s -H "Authorization: Bearer $KEY" ` + server.URL("/"+reason) + ";"
		_, stderr := finish(t, run(t, "--secret KEY@"+server.Name, "sh", "-ec", request+request), 0)
		wantIn(t, stderr, "Host: "+server.Name)
		want(t, "the number of warnings in "+stderr, strings.Count(stderr, "warning ("+reason+")"), 1)
		_, stderr = finish(t, run(t, "--explain --secret KEY@"+server.Name, "sh", "-ec", request), 0)
		wantIn(t, stderr, "is swapping", reason+": 1, the last")
		want(t, "the server's token", server.Take()[0].Header.Get("Authorization"), "Bearer "+value)
	}
}

func TestRunWarnsOfASigningKey(t *testing.T) {
	t.Parallel()
	for name, warns := range map[string]bool{"AWS_SECRET_ACCESS_KEY": true, "AWS_BEARER_TOKEN_BEDROCK": false} {
		_, stderr := finish(t, withEnv(run(t, "--secret "+name+"@s3.example.test", "true"), name+"="+value), 0)
		want(t, "a warning for "+name, strings.Contains(stderr, "secret "+name+" looks like a signing key"), warns)
	}
}
