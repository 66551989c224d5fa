package swap_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"strings"
	"testing"

	"getkloak.io/kloak/test/clients"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func TestResumption(t *testing.T) {
	eachCipher(t, func(t *testing.T, options testnet.ServerOptions) {
		options.Directives = "ssl_session_cache shared:sessions:1m;"
		s := bind(t, nginx(t, options), dataplane.Spec{})
		s.curl(t, "--http1.1", "-H", s.bearer(), "-H", "Connection: close", s.server.URL("/[1-2]"))
		want(t, "curl's resumption", s.wantSwapped(t, 2)[1].Resumed, true)

		cache := tls.NewLRUClientSessionCache(1)
		for range 2 {
			conn := s.pod.DialTLS(t, s.server, func(config *tls.Config) { config.ClientSessionCache = cache })
			testnet.Must(t, conn.Exchange(s.request()))
		}
		want(t, "Go's resumption", s.wantSwapped(t, 2)[1].Resumed, true)
	})
}

func TestHelloRetryRequest(t *testing.T) {
	t.Parallel()
	// No client sends a share for this group in its first ClientHello.
	s := bind(t, nginx(t, testnet.ServerOptions{TLS: tls.VersionTLS13, Directives: "ssl_ecdh_curve secp521r1;"}), dataplane.Spec{})
	want(t, "a retry", s.pod.DialTLS(t, s.server).ConnectionState().HelloRetryRequest, true)
	trace := s.pod.Run(t, "sh", "-c", "curl -sv "+s.server.URL("/")+" 2>&1")
	want(t, "the number of OpenSSL's ClientHellos", strings.Count(trace, "Client hello"), 2)
	s.server.Take()

	for _, client := range clients.All {
		t.Run(client.Name, func(t *testing.T) { s.run(t, client, 1, 2) })
	}
}

func TestClientCertificates(t *testing.T) {
	eachCipher(t, func(t *testing.T, options testnet.ServerOptions) {
		options.Directives = "ssl_verify_client on; ssl_client_certificate " + testnet.CAFile + ";"
		s := bind(t, nginx(t, options), dataplane.Spec{})
		// So many names make it span packets.
		certificate := testnet.NewCertificate(t, strings.Fields(strings.Repeat("client.example.test ", 200))...)

		s.curl(t, "--cert", certificate.CertFile, "--key", certificate.KeyFile, "-H", s.bearer(), s.server.URL("/"))
		conn := s.pod.DialTLS(t, s.server, func(config *tls.Config) { config.Certificates = []tls.Certificate{certificate.TLS} })
		testnet.Must(t, conn.Exchange(s.request()))
		s.wantSwapped(t, 2)
	})
}

// sClient starts openssl's client. Each call of say types something, and waits for any reply named.
func (s story) sClient(t *testing.T, args ...string) (say func(text, reply string)) {
	cmd := s.pod.Command("openssl", append([]string{"s_client", "-brief", "-verify_return_error", "-connect", s.server.Address()}, args...)...)
	var output testnet.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	input, err := cmd.StdinPipe()
	testnet.Must(t, err)
	testnet.Must(t, cmd.Start())
	t.Cleanup(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		if t.Failed() {
			t.Logf("openssl said:\n%s", &output)
		}
	})
	return func(text, reply string) {
		t.Helper()
		before := strings.Count(output.String(), reply)
		_, err := io.WriteString(input, text)
		testnet.Must(t, err)
		testnet.Eventually(t, reply, func() bool { return reply == "" || strings.Count(output.String(), reply) > before })
	}
}

func TestKeyUpdate(t *testing.T) {
	for _, cipher := range ciphers {
		parallel(t, string(cipher), func(t *testing.T) {
			s := bind(t, nginx(t, testnet.ServerOptions{TLS: tls.VersionTLS13, Cipher: cipher}), dataplane.Spec{})
			say := s.sClient(t)
			say(s.request(), "200 OK")
			// K asks the server to update its key too.
			for _, command := range []string{"k\n", "K\n", "k\n"} {
				say(command, "KEYUPDATE")
				say(s.request(), "200 OK")
			}
			s.wantSwapped(t, 4)
		})
	}
}

func TestPaddedRecords(t *testing.T) {
	for _, cipher := range ciphers {
		for _, block := range []int{64, 4096} {
			parallel(t, fmt.Sprint(cipher, "/", block), func(t *testing.T) {
				s := bind(t, nginx(t, testnet.ServerOptions{TLS: tls.VersionTLS13, Cipher: cipher}), dataplane.Spec{})
				say := s.sClient(t, "-record_padding", fmt.Sprint(block))
				for range 3 {
					say(s.request(), "200 OK")
				}
				s.wantSwapped(t, 3)
			})
		}
	}
}

func TestAFirstRequestThousandsOfHandshakesLater(t *testing.T) {
	for name, version := range tlsVersions {
		parallel(t, name, func(t *testing.T) {
			s := bind(t, testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{TLS: version}), dataplane.Spec{})
			idle := s.pod.DialTLS(t, s.server)
			s.pod.ShakeHands(t, 2000)
			testnet.Must(t, idle.Exchange(s.request()))
			s.wantSwapped(t, 1)
		})
	}
}
