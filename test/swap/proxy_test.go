package swap_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/clients"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

const proxyPort = 3128

var proxyLogin = url.UserPassword("alice", "open-sesame")

func startProxy(t *testing.T, name string, family testnet.Family, login *url.Userinfo) testnet.Proxy {
	t.Helper()
	proxy := testnet.Proxy{Addr: netip.AddrPortFrom(testnet.NewAddress(t, family), proxyPort), Login: login}
	testnet.Proxies[name](t, testnet.Servers, proxy)
	return proxy
}

func trustedProxy(t *testing.T, name string, login *url.Userinfo) testnet.Proxy {
	t.Helper()
	proxy := startProxy(t, name, testnet.IPv4, login)
	dataplane.TrustProxy(t, proxy.Addr.String())
	return proxy
}

// ask sends the placeholder through a proxy. The client must get the server's answer, and no value.
func (s story) ask(t *testing.T, proxy string, args ...string) {
	t.Helper()
	seen := s.pod.Run(t, "curl", append([]string{"-fsSv", "--stderr", "-", "-x", proxy, "-H", s.bearer()}, args...)...)
	if !strings.Contains(seen, "\nok\n") || strings.Contains(seen, s.Value) {
		t.Errorf("the client saw:\n%s", seen)
	}
}

func (s story) wantRefusals(t *testing.T, wanted ...string) {
	t.Helper()
	var refusals []string
	for _, reason := range maps.Reasons() {
		if reason.IsRefusal() && s.pod.Count(t, reason.String()) > 0 {
			refusals = append(refusals, reason.String())
		}
	}
	want(t, "what was refused", fmt.Sprint(refusals), fmt.Sprint(wanted))
}

func TestEveryClientThroughEveryProxyWithNoDNS(t *testing.T) {
	for proxyName := range testnet.Proxies {
		for serverName, login := range map[string]*url.Userinfo{"go": nil, "nginx": proxyLogin} {
			parallel(t, proxyName+"/"+serverName, func(t *testing.T) {
				proxy := trustedProxy(t, proxyName, login)
				s := bind(t, servers[serverName](t, testnet.NewHost(t), testnet.ServerOptions{}), dataplane.Spec{Port: "443"})
				control := testnet.NewPod(t)
				for _, pod := range []*testnet.Pod{s.pod.Pod, control} {
					pod.Env = append(pod.Env, "HTTPS_PROXY="+proxy.URL())
					testnet.Must(t, pod.SetResolvConf("nameserver 127.0.0.1\n"))
				}
				for _, client := range clients.Proxied {
					t.Run(client.Name, func(t *testing.T) {
						if from := s.run(t, client, 1, 3)[0].Client.Addr(); from == s.pod.IPv4 {
							t.Error("the client went round the proxy")
						}
						testnet.Output(t, client.Command(control, clients.Job{URL: s.server.URL("/"), Authorization: "Bearer " + s.Placeholder, Connections: 1, Rounds: 1}))
						wantTokens(t, s.server, s.Placeholder, 1)
					})
				}
				s.wantRefusals(t)
			})
		}
	}
}

func TestALoginThatTheProxyAsksForOnTheSameConnection(t *testing.T) {
	t.Parallel()
	proxy, s := trustedProxy(t, "squid", proxyLogin), bind(t, goServer(t), dataplane.Spec{})
	// The refusal's page then takes several segments.
	testnet.Must(t, s.pod.SetMTU(1280))
	seen := s.pod.Run(t, "curl", "-fsSv", "--stderr", "-", "-x", proxy.URL(), "--proxy-anyauth", "-H", s.bearer(), s.server.URL("/"))
	s.wantSwapped(t, 1)
	want(t, "the number of refusals", strings.Count(seen, "< HTTP/1.1 407"), 1)
	want(t, "the number of connections", s.pod.Count(t, "connection_followed"), 1)
	s.wantRefusals(t)
}

func TestAnEchoThroughAProxyIsMasked(t *testing.T) {
	quote := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) })
	for name := range testnet.Proxies {
		parallel(t, name, func(t *testing.T) {
			proxy := trustedProxy(t, name, proxyLogin)
			s := bind(t, nginx(t, testnet.ServerOptions{Handler: quote}), dataplane.Spec{})
			for _, version := range curlVersions {
				seen := s.pod.Run(t, "curl", "-fsS", version, "-x", proxy.URL(), "--proxy-anyauth", "-H", s.bearer(), s.server.URL("/"))
				s.wantSwapped(t, 1)
				want(t, "what the client read", seen, "Bearer "+s.Placeholder)
			}
			want(t, "the number of masks", s.pod.Count(t, "masked"), 2)
		})
	}
}

func TestWhichProxiesAreTrusted(t *testing.T) {
	t.Parallel()
	server := goServer(t)
	for _, family := range families {
		proxy := startProxy(t, "tinyproxy", family, nil)
		addr, host := proxy.Addr.Addr(), testnet.Host{Addrs: []netip.Addr{proxy.Addr.Addr()}}
		named, alias, elsewhere := host.Alias(t, ""), host.Alias(t, ""), testnet.NewHost(t, family)
		for _, c := range []struct {
			listed, used       string
			noVirtualIP, swaps bool
		}{
			{listed: addr.String(), used: proxy.URL(), swaps: true},
			{listed: proxy.URL(), used: named.Name + ":3128", swaps: true},
			{listed: netip.PrefixFrom(addr, addr.BitLen()).String(), used: proxy.URL(), swaps: true},
			{listed: named.Name + ":3128", used: named.Name + ":3128", swaps: true},
			{listed: named.Name, used: named.Name + ":3128", noVirtualIP: true, swaps: true},
			{listed: netip.AddrPortFrom(addr, 8080).String(), used: proxy.URL()},
			{listed: named.Name + ":8080", used: named.Name + ":3128"},
			{listed: named.Name, used: alias.Name + ":3128"},
			{listed: elsewhere.Name, used: proxy.URL()},
		} {
			t.Run(c.listed+" as "+c.used, func(t *testing.T) {
				s := bind(t, server, dataplane.Spec{})
				dataplane.TrustProxy(t, c.listed)
				if c.noVirtualIP {
					s.pod.RefuseVirtualIPs(t)
				}
				s.ask(t, c.used, server.URL("/"))
				if c.swaps {
					s.wantSwapped(t, 1)
					s.wantRefusals(t)
					return
				}
				wantTokens(t, server, s.Placeholder, 1)
				s.wantRefusals(t, "untrusted_proxy")
				last := s.pod.Info(t).LastRefusal
				want(t, "the refusal", fmt.Sprint(last.Host, " ", netip.AddrPortFrom(last.Addr, last.Port)), fmt.Sprint(server.Name, " ", proxy.Addr))
			})
		}
	}
}

func TestThePolicyIsAskedAboutTheTunnelAndNotTheProxy(t *testing.T) {
	t.Parallel()
	proxy, server, v6 := trustedProxy(t, "squid", nil), goServer(t), testnet.StartGo(t, testnet.NewHost(t, testnet.IPv6), testnet.ServerOptions{})
	other := testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{Names: []string{server.Name}})
	cleartext := testnet.StartGo(t, server.Host, testnet.ServerOptions{Cleartext: true})
	byAddress := fmt.Sprintf("https://%s/", server.Addrs[0])
	for name, c := range map[string]struct {
		spec    dataplane.Spec
		args    string
		reaches *testnet.Server
		outcome string // swapped, a refusal, or nothing
	}{
		"capitals":               {args: "https://" + strings.ToUpper(server.Name) + "/", reaches: server, outcome: "swapped"},
		"a listed address":       {dataplane.Spec{Hosts: server.Addrs[0].String()}, byAddress, server, "swapped"},
		"a listed IPv6 address":  {dataplane.Spec{Hosts: v6.Addrs[0].String()}, fmt.Sprintf("https://[%s]/", v6.Addrs[0]), v6, "swapped"},
		"any host":               {dataplane.Spec{Hosts: "*"}, other.URL("/"), other, "swapped"},
		"the proxy's port":       {dataplane.Spec{Port: "3128"}, server.URL("/"), server, "wrong_port"},
		"the proxy's address":    {dataplane.Spec{Hosts: proxy.Addr.Addr().String()}, server.URL("/"), server, ""},
		"the host's address":     {args: byAddress, reaches: server},
		"another host":           {args: other.URL("/"), reaches: other},
		"a tunnel elsewhere":     {args: "--connect-to ::" + other.Name + ": " + server.URL("/"), reaches: other},
		"another server name":    {args: "-k --connect-to ::" + server.Name + ": " + other.URL("/"), reaches: server, outcome: "wrong_server_name"},
		"another Host":           {args: "-H Host:" + other.Name + " " + server.URL("/"), reaches: server, outcome: "wrong_host_header"},
		"another Host to proxy":  {args: "--proxy-header Host:" + other.Name + " " + server.URL("/"), reaches: server, outcome: "tunnel_unread"},
		"cleartext, forwarded":   {args: cleartext.URL("/"), reaches: cleartext},
		"cleartext, in a tunnel": {args: "--proxytunnel " + cleartext.URL("/"), reaches: cleartext, outcome: "not_tls"},
	} {
		t.Run(name, func(t *testing.T) {
			s := bind(t, server, c.spec)
			s.ask(t, proxy.URL(), strings.Fields(c.args)...)
			token, refusals := s.Placeholder, strings.Fields(c.outcome)
			if c.outcome == "swapped" {
				token, refusals = s.Value, nil
			}
			wantTokens(t, c.reaches, token, 1)
			s.wantRefusals(t, refusals...)
		})
	}
}

func TestAURLInPlainTextIsReportedThoughTheProxyIsNotTrusted(t *testing.T) {
	t.Parallel()
	s, proxy := bind(t, goServer(t), dataplane.Spec{}), netip.AddrPortFrom(testnet.NewAddress(t, testnet.IPv4), proxyPort).String()
	listener, conn := testnet.Servers.Listen(t, proxy), s.pod.Dial(t, "tcp", proxy)
	request := fmt.Sprintf("POST %s HTTP/1.1\r\n%s\r\nContent-Length: 9000\r\n\r\n%s", s.server.URL("/"), s.bearer(), filler(9000))
	_, err := fmt.Fprint(conn, request)
	testnet.Must(t, err)
	accepted, err := listener.Accept()
	testnet.Must(t, err)
	defer func() { _ = accepted.Close() }()
	wantText(t, "what the proxy got", string(readBytes(t, accepted, len(request))), request)
	s.wantRefusals(t, "no_tunnel")
	want(t, "the host", s.pod.Info(t).LastRefusal.Host, s.server.Name)
}

func TestAConnectMayNameTheProxyAsItsHost(t *testing.T) {
	t.Parallel()
	proxy, s := startProxy(t, "squid", testnet.IPv4, nil), bind(t, goServer(t), dataplane.Spec{})
	named := testnet.Host{Addrs: []netip.Addr{proxy.Addr.Addr()}}.Alias(t, "").Name + ":3128"
	dataplane.TrustProxy(t, named)
	s.ask(t, named, "--proxy-header", "Host: "+named, s.server.URL("/"))
	s.wantSwapped(t, 1)
	s.ask(t, named, "--proxy-header", "Host: other."+named, s.server.URL("/"))
	wantTokens(t, s.server, s.Placeholder, 1)
	s.wantRefusals(t, "tunnel_unread")
}

func TestATunnelsEntryGoesWithItsSocket(t *testing.T) {
	t.Parallel()
	proxy, s := trustedProxy(t, "tinyproxy", nil), bind(t, goServer(t), dataplane.Spec{})
	tunnels := func() int { return len(s.pod.Entries(t, "tunnels")) }
	conn := s.pod.Dial(t, "tcp", proxy.Addr.String())
	_, err := fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\n", s.server.Address())
	testnet.Must(t, err)
	testnet.Eventually(t, "the entry to be made", func() bool { return tunnels() == 1 })
	testnet.Must(t, conn.Close())
	testnet.Eventually(t, "the entry to be deleted", func() bool { return tunnels() == 0 })
}
