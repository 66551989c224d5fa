package swap_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func TestFormsOfHostRule(t *testing.T) {
	for _, family := range families {
		for name, form := range map[string]struct {
			rule      func(testnet.Host) string
			byAddress bool
		}{
			"wildcard":              {rule: func(testnet.Host) string { return "*.example.test" }},
			"any":                   {rule: func(testnet.Host) string { return "*" }},
			"address":               {rule: firstAddress},
			"address with no SNI":   {rule: firstAddress, byAddress: true},
			"network":               {rule: func(testnet.Host) string { return "100.64.0.0/16, 2001:db8:1::/64" }},
			"name and own address":  {rule: func(h testnet.Host) string { return h.Name + "," + firstAddress(h) }},
			"last of as many as 64": {rule: lastOf64},
		} {
			parallel(t, family.String()+"/"+name, func(t *testing.T) {
				server := testnet.StartGo(t, testnet.NewHost(t, family), testnet.ServerOptions{})
				s, url := bind(t, server, dataplane.Spec{Hosts: form.rule(server.Host)}), server.URL("/")
				if form.byAddress {
					url = "https://" + net.JoinHostPort(firstAddress(server.Host), "443")
				}
				for _, version := range curlVersions {
					s.curl(t, version, "-H", s.bearer(), url)
				}
				s.wantSwapped(t, len(curlVersions))
			})
		}
	}
}

func firstAddress(host testnet.Host) string { return host.Addrs[0].String() }

func lastOf64(host testnet.Host) (rules string) {
	for i := range 63 {
		rules += fmt.Sprintf("h%d.unused.test,", i)
	}
	return rules + host.Name
}

func TestAHostOfTheLongestName(t *testing.T) {
	eachHTTP(t, func(t *testing.T, version string) {
		own := testnet.NewHost(t)
		name := strings.Repeat(strings.Repeat("x", 61)+".", 3) + own.Name
		name = strings.Repeat("y", 252-len(name)) + "." + name
		s := bind(t, testnet.StartGo(t, own.Alias(t, name), testnet.ServerOptions{}), dataplane.Spec{})
		s.curl(t, version, "-H", s.bearer(), s.server.URL("/"))
		s.wantSwapped(t, 1)
	})
}

func TestHostHeaderInAnyCaseAndWithAPort(t *testing.T) {
	eachHTTP(t, func(t *testing.T, version string) {
		s := bind(t, nginx(t, testnet.ServerOptions{Port: 8443}), dataplane.Spec{Port: "443, 8443/tcp"})
		s.curl(t, version, "-H", s.bearer(), "-H", "Host: "+strings.ToUpper(s.server.Address()), s.server.URL("/"))
		s.wantSwapped(t, 1)
	})
}

func TestWithoutSNITheVirtualIPDecides(t *testing.T) {
	t.Parallel()
	s := bind(t, goServer(t), dataplane.Spec{})
	config := s.server.ClientConfig()
	// Go verifies an address against the certificate, and does not send it as SNI.
	config.ServerName = firstAddress(s.server.Host)

	testnet.Must(t, s.pod.StartTLS(t, s.pod.DialWire(t, s.server.Address()), config).Exchange(s.request()))
	want(t, "the SNI", s.wantSwapped(t, 1)[0].ServerName, "")

	testnet.Must(t, s.pod.StartTLS(t, s.pod.DialWire(t, config.ServerName+":443"), config).Exchange(s.request()))
	wantTokens(t, s.server, s.Placeholder, 1)
}

func TestAPodWithoutVirtualIPs(t *testing.T) {
	t.Parallel()
	s := bind(t, goServer(t), dataplane.Spec{})
	s.pod.RefuseVirtualIPs(t)
	conn := s.pod.DialTLS(t, s.server)
	testnet.Must(t, conn.Exchange(s.request()))
	s.wantSwapped(t, 1)
	want(t, "the address dialled", conn.RemoteAddr().String(), firstAddress(s.server.Host)+":443")
}
