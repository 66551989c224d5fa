package cli

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"getkloak.io/kloak/test/testnet"
)

func TestSwapsForChildProgramsAndOnlyForTheHost(t *testing.T) {
	t.Parallel()
	v4, v6, other := startServer(t), startServer(t, testnet.IPv6), startServer(t)
	s := startShell(t, "--keep-prefix sk_test_ --secret KEY@"+v4.Name+","+v6.Name)
	placeholder := s.do("echo $KEY")
	if len(placeholder) != len(value) || placeholder == value || !strings.HasPrefix(placeholder, "sk_test_") {
		t.Errorf("the command holds %q", placeholder)
	}
	for server, expected := range map[*testnet.Server]string{v4: value, v6: value, other: placeholder} {
		for _, version := range []string{"--http1.1 --tls-max 1.2", "--http2"} {
			want(t, "curl's output", s.do("sh -c '"+curl+"%s %s'", version, server.URL("/")), "")
			want(t, server.Name+" "+version, token(t, server), expected)
		}
	}

	// The same host and the same value, and yet the first sandbox's placeholder is worthless here.
	second := startShell(t, "--no-virtual-ip --secret KEY@"+v4.Name)
	second.do("(KEY=%s; "+curl+"%s)", placeholder, v4.URL("/"))
	want(t, "another sandbox's placeholder", token(t, v4), placeholder)
	second.do(curl+"%s", v4.URL("/"))
	want(t, "its own", token(t, v4), value)
	wantIn(t, second.do("getent ahostsv4 %s", v4.Name), v4.Addrs[0].String())
}

func TestResolvesThroughALoopbackStub(t *testing.T) {
	t.Parallel()
	for _, stub := range []string{"127.0.0.53", "::1"} {
		server := startServer(t)
		socket, err := net.ListenPacket("udp", net.JoinHostPort(stub, "53"))
		testnet.Must(t, err)
		t.Cleanup(func() { socket.Close() })
		go func() { _ = dns.ActivateAndServe(nil, socket, testnet.DNS) }()

		label, domain, _ := strings.Cut(server.Name, ".")
		cmd := run(t, "--secret KEY@"+server.Name, "sh", "-ec", "getent ahostsv4 "+label+"; "+curl+server.URL("/"))
		wantIn(t, succeed(t, withFile(t, cmd, "/etc/resolv.conf", "nameserver "+stub+"\nsearch "+domain+"\n")), "198.1")
		want(t, "through "+stub, token(t, server), value)
	}
}

func TestNamesFromTheHostsFileAndServersOnTheLoopback(t *testing.T) {
	t.Parallel()
	remote := testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{Names: []string{"listed.test", "neighbour.test"}})
	certificate := testnet.NewCertificate(t, "local.test", "localhost", "127.0.0.1")
	listener := testnet.Node.Listen(t, "127.0.0.1:0")
	local := http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate.TLS}},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer "+value)
		}),
	}
	go func() { _ = local.ServeTLS(listener, "", "") }()
	port := netip.MustParseAddrPort(listener.Addr().String()).Port()

	cmd := run(t, "--secret KEY@listed.test,local.test,localhost --secret BY_ADDRESS@127.0.0.1", "sh")
	cmd.Env = append(cmd.Env, "BY_ADDRESS="+value)
	s := adoptShell(t, withFile(t, cmd, "/etc/hosts", fmt.Sprintf("127.0.0.1 localhost local.test\n%s Listed.test neighbour.test # two\n", remote.Addrs[0])))
	s.do(curl + "https://listed.test/")
	want(t, "a name from the hosts file", token(t, remote), value)
	s.do(curl + "https://neighbour.test/")
	want(t, "another name of its address", token(t, remote), s.do("echo $KEY"))
	for host, variable := range map[string]string{"local.test": "KEY", "localhost": "KEY", "127.0.0.1": "BY_ADDRESS"} {
		want(t, host+" got the value", s.do(`curl -sS -H "Authorization: Bearer $%s" https://%s:%d/`, variable, host, port), "true")
	}
}

func TestDemoNeedsNoNetworkAndNoOtherProgram(t *testing.T) {
	t.Parallel()
	cmd := command(t, "unshare", "--net", "env", "-i", kloakctl, "demo")
	wantDemo(t, succeed(t, cmd))
}

func wantDemo(t *testing.T, output string) {
	t.Helper()
	saw := map[string]string{}
	for line := range strings.Lines(output) {
		if who, rest, found := strings.Cut(line, " sk_demo_"); found {
			_, request, _ := strings.Cut(rest, ", in")
			saw[strings.TrimSpace(strings.TrimSpace(who)+request)] = strings.Fields(rest)[0]
		}
	}
	held := saw["the client holds"]
	if held == "" || strings.HasPrefix(held, "real_") || saw["other.example.test received GET /repos/shop"] != held ||
		saw["api.example.test received DELETE /repos/shop"] != held || saw["the client read back"] != held ||
		!strings.HasPrefix(saw["api.example.test received GET /repos/shop"], "real_") {
		t.Errorf("the demo printed:\n%s", output)
	}
}
