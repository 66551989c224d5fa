package cli

import (
	"crypto/tls"
	"fmt"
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

func (s *story) serve(options testnet.ServerOptions) {
	s.server = testnet.StartGo(s, s.server.Host, options)
}

func sending(script string) func(*story) { return func(s *story) { s.sh(script) } }

const overTLS = ` | openssl s_client -quiet -connect $HOST:443 -servername $HOST`

func TestExplainNamesEachWayOfFailing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		breakIt           func(*story)
		step, reason, say string
	}{
		"detached": {func(s *story) { testnet.Must(s, dataplane.Loader.DetachPod(s.pod.Network.ID)) }, "enabled", "", "agent runs"},
		"unbound":  {func(s *story) { s.pod.Bind(s) }, "bound", "", "getkloak.io/enabled"},
		"another host": {func(s *story) {
			s.server = startServer(s.T)
			s.sh(curl + "$URL")
		}, "dns", "", "has not looked up"},
		"misspelt host": {func(s *story) {
			s.secret.SetPolicy(s, dataplane.Spec{Hosts: "misspelt.example.test"})
			s.sh(curl + "https://misspelt.example.test/")
		}, "dns", "", "spelling"},
		"untrusted resolver": {func(s *story) {
			own := testnet.NewResolver(s)
			own.Add(s, fmt.Sprintf("%s. 60 A %s", s.server.Name, s.server.Addrs[0]))
			testnet.Must(s, s.pod.SetResolvConf(fmt.Sprintf("nameserver %s\n", own.Addrs[0])))
			s.sh(curl + "$URL")
		}, "dns", "dns_untrusted", "--trusted-dns-servers"},
		"no connection": {sending("getent hosts $HOST"), "host", "", "virtual-ip"},
		"cleartext": {func(s *story) {
			s.serve(testnet.ServerOptions{Cleartext: true})
			s.sh(curl + "$URL")
		}, "host", "not_tls", "https://"},
		"another server name": {sending(curl + "-k --connect-to other.test:443:$HOST:443 https://other.test/"), "host", "wrong_server_name", "host's name"},
		"unprobed library": {func(s *story) {
			s.pod = dataplane.NewUnprobedPod(s, s.secret)
			s.sh(curl + "$URL")
		}, "library", "no_key", "kloakctl inspect"},
		"CBC": {func(s *story) {
			s.serve(testnet.ServerOptions{Port: 8443, TLS: tls.VersionTLS12, HTTP1Only: true, ConfigureTLS: func(config *tls.Config) {
				config.CipherSuites = []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA, tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA}
			}})
			s.sh(curl + "$URL")
		}, "cipher", "unsupported_cipher", "AES-GCM"},
		"not HTTP": {sending(`printf 'auth %s\r\n\r\n' $KEY` + overTLS), "stream", "not_http", "anywhere"},
		"two lengths": {
			sending(`printf 'POST / HTTP/1.1\r\nHost: %s\r\nConnection: close\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n' $HOST` + overTLS),
			"stream", "http_ambiguous", "Content-Length",
		},
		"another secret's host": {func(s *story) {
			s.server = startServer(s.T)
			s.pod.Bind(s, s.secret, dataplane.NewSecret(s, dataplane.Spec{Hosts: s.server.Name}))
			s.sh(curl + "$URL")
		}, "policy", "wrong_host", "getkloak.io/hosts"},
		"another port": {func(s *story) {
			s.serve(testnet.ServerOptions{Port: 8443})
			s.sh(curl + "$URL")
		}, "policy", "wrong_port", "getkloak.io/port"},
		"another Host":   {sending(curl + "--http1.1 -H 'Host: other.test' $URL"), "policy", "wrong_host_header", "names in the request"},
		"in the URL":     {sending("curl -s $URL?key=$KEY"), "place", "in_url", "add url"},
		"in the body":    {sending("curl -s -d key=$KEY $URL"), "place", "in_body", "add body"},
		"another header": {sending(`curl -s -H "X-Note: $KEY" $URL`), "place", "in_other_header", "header:NAME"},
		"hashed":         {sending(`KEY=$(echo $KEY | md5sum); ` + curl + "$URL"), "place", "", "hashed"},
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
	wantIn(t, stderr, "Pod run/sh is not swapping", "BROKEN  place", "add url")
}
