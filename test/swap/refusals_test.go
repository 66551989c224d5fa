package swap_test

import (
	"net/http"
	"testing"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// eachHTTP runs a test in parallel with curl's option for each version of HTTP.
func eachHTTP(t *testing.T, test func(t *testing.T, version string)) {
	t.Parallel()
	for _, version := range curlVersions {
		parallel(t, version[2:], func(t *testing.T) { test(t, version) })
	}
}

// wantOnlyOwnServerServed shows that a refusal was not for want of a working data plane.
func (s story) wantOnlyOwnServerServed(t *testing.T, version string, other *testnet.Server, args ...string) {
	t.Helper()
	s.curl(t, append([]string{version, "-H", s.bearer()}, args...)...)
	wantTokens(t, other, s.Placeholder, 1)
	s.curl(t, version, "-H", s.bearer(), s.server.URL("/"))
	s.wantSwapped(t, 1)
}

func TestAnotherHostGetsThePlaceholder(t *testing.T) {
	eachHTTP(t, func(t *testing.T, version string) {
		s, other := bind(t, goServer(t), dataplane.Spec{}), goServer(t)
		s.wantOnlyOwnServerServed(t, version, other, other.URL("/"))
	})
}

func TestAnotherSecretsHostGetsThePlaceholder(t *testing.T) {
	eachHTTP(t, func(t *testing.T, version string) {
		s, other := bind(t, goServer(t), dataplane.Spec{}), goServer(t)
		s.pod.Bind(t, s.Secret, dataplane.NewSecret(t, dataplane.Spec{Hosts: other.Name}))
		s.wantOnlyOwnServerServed(t, version, other, other.URL("/"))
		s.pod.WantCounted(t, "wrong_host")
	})
}

func TestAnotherPortGetsThePlaceholder(t *testing.T) {
	eachHTTP(t, func(t *testing.T, version string) {
		s := bind(t, goServer(t), dataplane.Spec{Port: "443"})
		other := testnet.StartGo(t, s.server.Host, testnet.ServerOptions{Port: 8443})
		s.wantOnlyOwnServerServed(t, version, other, other.URL("/"))
		s.pod.WantCounted(t, "wrong_port")
	})
}

func TestTheAllowedNameAtAnotherAddressGetsThePlaceholder(t *testing.T) {
	eachHTTP(t, func(t *testing.T, version string) {
		s := bind(t, goServer(t), dataplane.Spec{})
		other := testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{Names: []string{s.server.Name}})
		s.wantOnlyOwnServerServed(t, version, other, "--connect-to", "::"+other.Address(), s.server.URL("/"))
	})
}

func TestASiteThatSharesTheAddressGetsThePlaceholder(t *testing.T) {
	eachHTTP(t, func(t *testing.T, version string) {
		host := testnet.NewHost(t)
		site := host.Alias(t, "").Name
		s := bind(t, testnet.StartNginx(t, host, testnet.ServerOptions{Names: []string{site}}), dataplane.Spec{})
		throughVirtualIP := "::" + s.server.Address()
		for name, args := range map[string][]string{
			"by its own name":                  {"https://" + site},
			"as SNI and Host":                  {"--connect-to", throughVirtualIP, "https://" + site},
			"as SNI":                           {"--connect-to", throughVirtualIP, "-H", "Host: " + host.Name, "https://" + site},
			"as Host":                          {"-H", "Host: " + site, s.server.URL("/")},
			"as a Host that starts like ours":  {"-H", "Host: " + host.Name + ".site.test", s.server.URL("/")},
			"as a Host that ends like our own": {"-H", "Host: x" + host.Name, s.server.URL("/")},
		} {
			t.Run(name, func(t *testing.T) { s.wantOnlyOwnServerServed(t, version, s.server, args...) })
		}
		s.pod.WantCounted(t, "wrong_server_name", "wrong_host_header")
	})
}

func TestCleartextGetsThePlaceholder(t *testing.T) {
	t.Parallel()
	s := bind(t, goServer(t), dataplane.Spec{})
	other := testnet.StartGo(t, s.server.Host, testnet.ServerOptions{Cleartext: true})
	s.wantOnlyOwnServerServed(t, "--http1.1", other, other.URL("/"))
	s.pod.WantCounted(t, "not_tls")
}

func TestAPlaceholderIsWorthlessInAnotherPod(t *testing.T) {
	eachHTTP(t, func(t *testing.T, version string) {
		server := goServer(t)
		owner, stranger := bind(t, server, dataplane.Spec{}), bind(t, server, dataplane.Spec{})
		stranger.curl(t, version, "-H", owner.bearer(), server.URL("/"))
		wantTokens(t, server, owner.Placeholder, 1)
		for _, s := range []story{owner, stranger} {
			s.curl(t, version, "-H", s.bearer(), server.URL("/"))
			s.wantSwapped(t, 1)
		}
	})
}

func TestARedirectCarriesOnlyThePlaceholder(t *testing.T) {
	eachHTTP(t, func(t *testing.T, version string) {
		other := goServer(t)
		redirect := http.RedirectHandler(other.URL("/"), http.StatusFound)
		s := bind(t, nginx(t, testnet.ServerOptions{Handler: redirect}), dataplane.Spec{})
		s.curl(t, version, "--location-trusted", "-H", s.bearer(), s.server.URL("/"))
		s.wantSwapped(t, 1)
		wantTokens(t, other, s.Placeholder, 1)
	})
}
