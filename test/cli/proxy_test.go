package cli

import (
	"fmt"
	"net/netip"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

func withEnv(cmd *exec.Cmd, variables ...string) *exec.Cmd {
	cmd.Env = append(cmd.Env, variables...)
	return cmd
}

func TestRunTrustsItsOwnProxy(t *testing.T) {
	t.Parallel()
	login := url.UserPassword("alice", "open-sesame")
	local := testnet.Proxy{Addr: netip.MustParseAddrPort("127.0.0.1:13128")}
	testnet.StartTinyproxy(t, testnet.Node, local)
	host := testnet.NewHost(t)
	testnet.StartSquid(t, testnet.Servers, testnet.Proxy{Addr: netip.AddrPortFrom(host.Addrs[0], 3128), Login: login})
	label, domain, _ := strings.Cut(host.Name, ".")

	for name, c := range map[string]struct{ variable, file, contents string }{
		// The sandbox has no DNS server that answers.
		"on the loopback": {"HTTPS_PROXY=" + local.URL(), "/etc/resolv.conf", "nameserver 127.0.0.99\n"},
		"as localhost":    {"https_proxy=localhost:13128", "/etc/hosts", "127.0.0.1 localhost\n"},
		"by a short name": {fmt.Sprintf("https_proxy=http://%s@%s:3128/", login, label), "/etc/resolv.conf", testnet.DefaultResolvConf + "\nsearch " + domain + "\n"},
		"in /etc/hosts":   {fmt.Sprintf("HTTPS_PROXY=%s@gate.test:3128", login), "/etc/hosts", fmt.Sprintf("%s other.test gate.test\n", host.Addrs[0])},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, other := startServer(t), startServer(t)
			// Node names the proxy as the Host.
			proxy := strings.TrimSuffix(c.variable[strings.LastIndexAny(strings.TrimSuffix(c.variable, "/"), "=/@")+1:], "/")
			script := "echo $KEY; " + curl + "--proxy-anyauth --proxy-header Host:" + proxy + " " + server.URL("/") + "; " + curl + other.URL("/")
			cmd := withEnv(run(t, "--explain --port 443 --secret KEY@"+server.Name, "sh", "-ec", script), c.variable)
			stdout, stderr := finish(t, withFile(t, cmd, c.file, c.contents), 0)
			want(t, "the host's token", token(t, server), value)
			want(t, "another host's", token(t, other), strings.TrimSpace(stdout))
			wantIn(t, stderr, "is swapping")
			if strings.Contains(stderr, "warning") || strings.Contains(stderr, "sesame") {
				t.Errorf("kloakctl said:\n%s", stderr)
			}
		})
	}
}

func TestRunTrustsNoProxyThatTheCommandNames(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	proxy := testnet.Proxy{Addr: netip.AddrPortFrom(testnet.NewAddress(t, testnet.IPv4), 3128)}
	testnet.StartTinyproxy(t, testnet.Servers, proxy)
	cmd := run(t, "--explain --secret KEY@"+server.Name, "sh", "-ec", "echo $KEY; HTTPS_PROXY="+proxy.URL()+" "+curl+server.URL("/"))
	stdout, stderr := finish(t, withEnv(cmd, "HTTPS_PROXY="+netip.AddrPortFrom(proxy.Addr.Addr(), 8080).String()), 0)
	want(t, "the token", token(t, server), strings.TrimSpace(stdout))
	wantIn(t, stderr, "is not swapping", "untrusted_proxy", "the proxy at "+proxy.Addr.String(), "Set HTTPS_PROXY")
}

// The command could choose among the search domains, or keep an address that the name has lost.
func TestRunTrustsNoLookupOfItsProxysName(t *testing.T) {
	t.Parallel()
	server, host := startServer(t), testnet.NewHost(t)
	testnet.StartTinyproxy(t, testnet.Servers, testnet.Proxy{Addr: netip.AddrPortFrom(host.Addrs[0], 3128)})
	// Over TCP the machine's resolver answers, and not kloakctl with the stand-in.
	script := "echo $KEY; set -- $(RES_OPTIONS=use-vc getent -s dns ahostsv4 " + host.Name + "); " + curl + "-x $1:3128 " + server.URL("/")
	cmd := run(t, "--secret KEY@"+server.Name+","+host.Name, "sh", "-ec", script)
	stdout, stderr := finish(t, withEnv(cmd, "HTTPS_PROXY="+host.Name+":3128"), 0)
	want(t, "the token", token(t, server), strings.TrimSpace(stdout))
	wantIn(t, stderr, "untrusted_proxy")
}

func TestNoValueIsTunnelledToAPublishedPort(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	proxy := testnet.Proxy{Addr: netip.MustParseAddrPort("127.0.0.1:13129")}
	testnet.StartTinyproxy(t, testnet.Node, proxy)
	for ports, swaps := range map[string]bool{"443": true, "443,13130": false} {
		cmd := run(t, "--publish 13130 --port "+ports+" --secret KEY@localhost,"+server.Name, "sh", "-ec", curl+server.URL("/"))
		_, stderr := finish(t, withEnv(cmd, "HTTPS_PROXY="+proxy.URL()), 0)
		want(t, "a swap for the ports "+ports, token(t, server) == value, swaps)
		want(t, "a warning for the ports "+ports, strings.Contains(stderr, "KEY to the published port 13130"), !swaps)
	}
}
