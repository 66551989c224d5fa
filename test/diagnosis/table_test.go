package diagnosis_test

import (
	"crypto/tls"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"getkloak.io/kloak/maps/diagnosis"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// way is one in which a pod breaks.
type way struct {
	breakIt func(*story)
	reason  string
	says    []string // in the cause or the fix
	mend    func(s *story, fix string)
}

func says(parts ...string) []string { return parts }

func sends(script string) func(*story) { return func(s *story) { s.script = script } }

// mended is a change of the client.
func mended(script string) func(*story, string) {
	return func(s *story, _ string) { s.script, s.client, s.arrived = script, nil, nil }
}

func withPolicy(change func(*dataplane.Spec), script string) func(*story) {
	return func(s *story) {
		s.setPolicy(change)
		s.script = script
	}
}

// listing has the secret list what edit makes of the host's name.
func listing(edit func(name string) string) func(*story) {
	return func(s *story) { s.setPolicy(func(spec *dataplane.Spec) { spec.Hosts = edit(spec.Hosts) }) }
}

func replacing(old, with string) func(*story) {
	return listing(func(name string) string { return strings.Replace(name, old, with, 1) })
}

func throughProxy(s *story) testnet.Proxy {
	proxy := testnet.Proxy{Addr: netip.AddrPortFrom(testnet.NewAddress(s, testnet.IPv4), 3128)}
	testnet.StartTinyproxy(s, testnet.Servers, proxy)
	s.script, s.hints.Proxy = plain+" -x "+proxy.URL(), proxy.URL()
	return proxy
}

// atAnotherAddress moves the server to where DNS does not know it, and has the client find it there.
func atAnotherAddress(s *story) {
	host := testnet.Host{Name: s.server.Name, Addrs: []netip.Addr{testnet.NewAddress(s, testnet.IPv4)}}
	s.server = testnet.StartGo(s, host, testnet.ServerOptions{})
	s.script = plain + " --resolve $HOST:443:$ADDR"
}

// elsewhere has the client use another server, until it is mended.
func elsewhere(options testnet.ServerOptions, reason string, says ...string) way {
	return way{func(s *story) { s.serve(options) }, reason, says, func(s *story, _ string) { s.serve(testnet.ServerOptions{Port: 9443}) }}
}

// writes has the client send a text as it is. %[1]s is the host, and %[2]s the placeholder.
func writes(format string) func(*story) {
	return func(s *story) {
		s.client = func() {
			// The server may refuse it.
			_ = s.pod.DialTLS(s, s.server).Exchange(fmt.Sprintf(format, s.server.Name, s.secret.Placeholder))
		}
	}
}

var onlyCBC = testnet.ServerOptions{Port: 8443, TLS: tls.VersionTLS12, HTTP1Only: true, ConfigureTLS: func(config *tls.Config) {
	config.CipherSuites = []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA, tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA}
}}

func allowing(rule string) func(*dataplane.Spec) {
	return func(spec *dataplane.Spec) { spec.Allow = rule }
}

var ways = map[string]way{
	"two letters of the host exchanged": {replacing("api.", "aip."), "mistyped_host", says("asked for $HOST", "spelt aip."), follow},
	"a letter of the host left out":     {replacing(".test", ".tst"), "mistyped_host", says("asked for $HOST"), follow},
	"a mistyped wildcard":               {listing(func(name string) string { return "*.x" + name[len("api."):] }), "mistyped_host", says("asked for $HOST"), follow},
	"the domain for its API":            {replacing("api.", ""), "sibling_host", says("add $HOST to"), follow},
	"a sibling of the host":             {replacing("api.", "uploads."), "sibling_host", says("asked for $HOST", "uploads."), follow},
	"a wildcard below the host":         {replacing("api.", "*.api."), "sibling_host", says("add $HOST to"), follow},
	"a mistyped host, through a proxy": {func(s *story) {
		dataplane.TrustProxy(s, throughProxy(s).Addr.String())
		replacing("api.", "apu.")(s)
	}, "mistyped_host", says("asked for $HOST"), follow},
	"a host that does not exist": {func(s *story) {
		replacing("api.", "apu.")(s)
		s.script = withBearer + "https://" + s.spec.Hosts
	}, "no_such_host", says("apu.", "spelling"), func(s *story, _ string) {
		replacing("apu.", "api.")(s)
		s.script = plain
	}},
	"hostAliases": {func(s *story) {
		atAnotherAddress(s)
		s.hints.HostAliases = []string{strings.ToUpper(s.server.Name)}
	}, "host_alias", says("hostAliases", "$ADDR"), follow},
	"an address that the client kept": {atAnotherAddress, "unresolved_host", says("$HOST at $ADDR:443"), follow},
	"an untrusted resolver": {func(s *story) {
		atAnotherAddress(s)
		own := testnet.NewResolver(s)
		own.Add(s, fmt.Sprintf("%s. 60 A %s", s.server.Name, s.server.Addrs[0]))
		testnet.Must(s, s.pod.SetResolvConf(fmt.Sprintf("nameserver %s\n", own.Addrs[0])))
		s.script = plain
	}, "dns_untrusted", says("looked $HOST up"), follow},

	"an untrusted proxy": {func(s *story) { throughProxy(s) }, "untrusted_proxy", says("$HOST through the proxy", ":3128"), follow},
	"a proxy that is asked for no tunnel": {func(s *story) {
		proxy := throughProxy(s)
		dataplane.TrustProxy(s, proxy.Addr.String())
		s.script = withBearer + "--request-target https://$HOST/ " + proxy.URL()
	}, "no_tunnel", says("$HOST in plain text", ":3128", "CONNECT"), func(s *story, _ string) { s.script = plain + " -x " + s.hints.Proxy }},
	"a SOCKS proxy": {func(s *story) {
		s.hints.Proxy = "socks5h://user:sesame@" + startSOCKS(s)
		s.script = plain + " -x " + strings.Replace(s.hints.Proxy, "user:sesame@", "", 1)
	}, "unsupported_proxy", says(`"socks5h://100.`, "NO_PROXY"), func(s *story, _ string) {
		s.script, s.hints.NoProxy = "NO_PROXY=$HOST "+s.script, s.server.Name
	}},
	"the host's address for its name": {sends("getent hosts $HOST; " + withBearer + "https://$ADDR/"), "wrong_server_name", says("$HOST at $ADDR", "SNI"), mended(plain)},
	"cleartext":                       elsewhere(testnet.ServerOptions{Cleartext: true}, "not_tls", "$HOST:80", "https://"),
	"a cipher that is not an AEAD":    elsewhere(onlyCBC, "unsupported_cipher", "AES-GCM"),
	"a library that is not probed": {func(s *story) {
		s.client = func() {
			// On a thread outside the pod, whose keys are not the pod's.
			conn := tls.Client(s.pod.Dial(s, "tcp", s.server.Address()), s.server.ClientConfig())
			exchange(s, conn, s.server.Get("Authorization: Bearer "+s.secret.Placeholder))
		}
	}, "no_key", says("kloakctl inspect", "$HOST"), mended(plain)},

	"another protocol": {func(s *story) {
		sink := testnet.StartSink(s, testnet.NewHost(s), 1)
		s.server = sink.Server
		s.setPolicy(func(spec *dataplane.Spec) { spec.Hosts = sink.Name })
		s.client = func() { testnet.Must(s, s.pod.DialTLS(s, sink.Server).Send("hello "+s.secret.Placeholder+"\r\n")) }
		s.arrived = func(string) bool { return strings.Contains(sink.Next(s), s.secret.Value) }
	}, "not_http", says(`"auth,anywhere"`, "in any command"), follow},
	"two lengths in a request": {
		writes("POST / HTTP/1.1\r\nHost: %s\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\nGET / HTTP/1.1\r\nX-Api-Key: %s\r\n\r\n"),
		"http_ambiguous", says("Content-Length"), mended(plain),
	},
	"lines that end in LF": {writes("GET / HTTP/1.1\nHost: %s\nX-Api-Key: %s\n\n"), "http_malformed", says("CRLF"), mended(plain)},
	"a WebSocket frame":    {inWebSocketFrame, "http_upgraded", says("WebSocket", "upgrade request"), inWebSocketUpgrade},

	"another secret's host": {func(s *story) {
		s.server = newServer(s.T)
		s.addSecret(s.server)()
	}, "wrong_host", says("went to $HOST"), follow},
	"another port": {func(s *story) {
		s.setPolicy(func(spec *dataplane.Spec) { spec.Port = "443" })
		s.serve(testnet.ServerOptions{Port: 8443})
	}, "wrong_port", says("add 8443"), follow},
	"another Host header": {sends(plain + " --http1.1 -H 'Host: other.test'"), "wrong_host_header", says("names in the request"), mended(plain)},
	"TRACE":               {sends(plain + " -X TRACE"), "echo_request", says("TRACE"), mended(plain)},
	"a request that no rule allows": {
		withPolicy(allowing("GET /repos/**"), plain+"users/$KEY -X PUT"), "request_not_allowed", says(`"PUT /users/`, "getkloak.io/allow"),
		func(s *story, _ string) {
			withPolicy(allowing("GET /repos/**\nPUT /users/*"), plain+"users/me -X PUT")(s)
		},
	},
	"a path with a dot segment": {
		withPolicy(allowing("GET /repos/**"), plain+"repos/../x --path-as-is"), "request_ambiguous", says("dot segment"), mended(plain + "repos/x"),
	},

	"in the URL":               {sends(curl + "$URL?key=$KEY"), "in_url", says(`"auth,url"`, "logs"), follow},
	"in the URL over HTTP/1.1": {sends(curl + "--http1.1 $URL?key=$KEY"), "in_url", says("$HOST"), follow},
	"in the URL and a header":  {sends(plain + "?key=$KEY"), "in_url", says(`"auth,url"`), follow},
	"in the body":              {sends(curl + "-d key=$KEY $URL"), "in_body", says(`"auth,body"`, "store or publish"), follow},
	"in a header and the form": {sends(plain + " --http1.1 -d token=$KEY"), "in_body", says("only in a place that is allowed"), mended(plain + " -d text=hello")},
	"in another header":        {sends(curl + `-H "X-Note: $KEY" $URL`), "in_other_header", says("header:NAME", "logs or forwards"), follow},
	"in an HTTP/2 table's entry": {
		sends(plain + ` -H "X-Note: $KEY" $URL $URL`), "in_other_header", says("header:NAME"), follow,
	},
	"a header, when only the URL is allowed": {
		withPolicy(func(spec *dataplane.Spec) { spec.In = "url" }, plain), "in_other_header", says(`"url,auth"`), follow,
	},
	"a placeholder that is cut short": {sends("KEY=${KEY%????}; " + plain), "placeholder_altered", says("whole and unchanged"), mended(plain)},
	"a placeholder of an earlier run": {sends("KEY=BCDEFGHIFVFVDELPQTUFFVVFDELPQTUFVFVF; " + plain), "unbound_placeholder", says("not bound", "read the secret again"), mended(plain)},
	"an AWS key pair":                 {signsWithSigV4, "sigv4", says("SigV4", "bearer token"), mended(plain)},
	"Redis without login":             {logsInToRedis, "not_http", says(`"auth,login"`), follow},
	"PostgreSQL without login":        {logsInToPostgreSQL("auth", passwordDatabase), "not_http", says(`"auth,login"`), follow},
	"PostgreSQL with SCRAM":           {logsInToPostgreSQL("anywhere", scramDatabase), "hashed_login", says("SCRAM", "method password"), withMethodPassword},
	"SCRAM under login":               {logsInToPostgreSQL("login", scramDatabase), "hashed_login", says("SCRAM", "method password"), withMethodPassword},
}

func TestTheFirstThingThatTheOwnerReadsIsTheCauseAndItsFixWorks(t *testing.T) {
	for name, way := range ways {
		for _, setting := range []string{"from the start", "after it worked", "beside a secret that works"} {
			t.Run(name+"/"+setting, func(t *testing.T) {
				t.Parallel()
				s, useOther := newStory(t), func() {}
				if setting == "beside a secret that works" {
					useOther = s.addSecret(newServer(t))
				}
				if useOther(); setting != "from the start" {
					if !s.send() {
						t.Fatal("the value did not arrive before anything was broken")
					}
					s.wantSwapping("before anything is broken")
				}

				if way.breakIt(s); s.send() {
					t.Fatal("the value arrived although the pod is broken")
				}
				useOther()
				fix := s.wantFirst(diagnosis.Failing, way.reason, way.says...)

				if way.mend(s, fix); !s.send() {
					t.Fatalf("the value did not arrive after this fix: %s", fix)
				}
				s.wantSwapping("after the fix")
			})
		}
	}
}

// It fills a map of the node's, and so runs alone.
func TestARequestThatFindsNoRoomForItsPathIsNotCalledAmbiguous(t *testing.T) {
	s := newStory(t)
	s.setPolicy(allowing("GET /**"))
	dataplane.WhileFull(t, "request_lines", func() {
		if s.send() {
			t.Fatal("the value arrived although its rules could not be checked")
		}
	})
	s.wantFirst(diagnosis.Failing, "connections_full", "close their connections")
	if !s.send() {
		t.Fatal("the value did not arrive once there was room")
	}
}
