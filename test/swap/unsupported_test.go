package swap_test

import (
	"crypto/tls"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// What the data plane does not follow must still work, with the placeholder and a reason.

func TestEarlyDataPassesUnchanged(t *testing.T) {
	t.Parallel()
	s := bind(t, nginx(t, testnet.ServerOptions{TLS: tls.VersionTLS13, Directives: "ssl_early_data on;"}), dataplane.Spec{})
	session, early := filepath.Join(s.pod.Dir, "session"), filepath.Join(s.pod.Dir, "early")
	testnet.Must(t, os.WriteFile(early, []byte(s.request()), 0o600))
	s.sClient(t, "-sess_out", session)(s.request(), "200 OK")
	s.wantSwapped(t, 1)

	s.sClient(t, "-sess_in", session, "-early_data", early)(s.request(), "200 OK")
	testnet.Eventually(t, "both requests", func() bool { return len(s.server.Requests()) == 2 })
	want(t, "resumption", wantTokens(t, s.server, s.Placeholder, 2)[0].Resumed, true)
	s.pod.WantCounted(t, "early_data")
}

func TestRenegotiationEndsSwapping(t *testing.T) {
	t.Parallel()
	host := testnet.NewHost(t)
	certificate := host.Certificate(t)
	var received testnet.Buffer
	server := exec.Command("openssl", "s_server", "-tls1_2", "-client_renegotiation", "-accept", firstAddress(host)+":443",
		"-cert", certificate.CertFile, "-key", certificate.KeyFile)
	server.Stdout = &received
	// It ends when its input does.
	_, err := server.StdinPipe()
	testnet.Must(t, err)
	testnet.Servers.Start(t, server)
	waitFor := func(text string) {
		testnet.Eventually(t, "the server to say "+text, func() bool { return strings.Contains(received.String(), text) })
	}
	waitFor("ACCEPT")

	s := bind(t, &testnet.Server{Host: host, Port: 443}, dataplane.Spec{})
	say := s.sClient(t)
	say(s.request(), "")
	waitFor(s.Value)
	say("R\n", "RENEGOTIATING")
	say(s.request(), "")
	waitFor(s.Placeholder)
	s.pod.WantCounted(t, "renegotiation")
}

func TestACipherThatIsNotAnAEADPassesUnchanged(t *testing.T) {
	t.Parallel()
	s := bind(t, nginx(t, testnet.ServerOptions{TLS: tls.VersionTLS12}), dataplane.Spec{})
	s.curl(t, "--ciphers", "ECDHE-ECDSA-AES128-SHA", "-H", s.bearer(), s.server.URL("/"))
	wantTokens(t, s.server, s.Placeholder, 1)
	if s.pod.Count(t, "unsupported_cipher")+s.pod.Count(t, "no_key") == 0 {
		t.Error("no reason was counted")
	}
}

// Before a swap the placeholder goes out. After one, only a reset is safe.
func TestUnusualTCP(t *testing.T) {
	for name, begin := range unusualTCP {
		parallel(t, name, func(t *testing.T) {
			s := bind(t, goServer(t), dataplane.Spec{})
			unpatched := s.pod.DialTLS(t, s.server)
			testnet.Must(t, errors.Join(begin(unpatched.Wire), unpatched.Exchange(s.request())))
			wantTokens(t, s.server, s.Placeholder, 1)
			s.pod.WantCounted(t, "tcp_unsupported")

			patched := s.pod.DialTLS(t, s.server)
			testnet.Must(t, patched.Exchange(s.request()))
			testnet.Must(t, begin(patched.Wire))
			if err := patched.Exchange(s.request()); !errors.Is(err, unix.ECONNRESET) && !errors.Is(err, unix.EPIPE) {
				t.Errorf("after a swap: %v, want a reset", err)
			}
			s.wantSwapped(t, 1)
			s.pod.WantCounted(t, "connection_reset")
		})
	}
}

var unusualTCP = map[string]func(*testnet.Wire) error{
	"IP options": func(wire *testnet.Wire) error {
		const fourNoOperations = 0x01010101
		return wire.SetOption(unix.IPPROTO_IP, unix.IP_OPTIONS, fourNoOperations)
	},
	"urgent data": func(wire *testnet.Wire) error {
		raw, err := wire.SyscallConn()
		if err != nil {
			return err
		}
		controlErr := raw.Control(func(fd uintptr) { err = unix.Send(int(fd), []byte{0}, unix.MSG_OOB) })
		return errors.Join(controlErr, err)
	},
}

func TestFastOpen(t *testing.T) {
	t.Parallel()
	s := bind(t, nginx(t, testnet.ServerOptions{}), dataplane.Spec{})
	// The ClientHello rides on the SYN with no cookie, and the server asks for it again.
	const clientWithoutCookie = "5"
	testnet.Must(t, s.pod.Sysctl("ipv4/tcp_fastopen="+clientWithoutCookie))
	s.curl(t, "--tcp-fastopen", "-H", s.bearer(), s.server.URL("/"))
	s.wantSwapped(t, 1)
}
