package swap_test

import (
	"bufio"
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"testing"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// Go's server sends a large body as one full record in each segment, which a shortcut passes. The
// kernel then notes few of the pod's acknowledgements, and needs them again for the echoes.
func TestEchoesAreMaskedBetweenDownloads(t *testing.T) {
	download := echo{inHeader: true, after: 3 << 20}
	paused := echo{status: http.StatusUnauthorized, inBody: 2, before: 40 * kib, after: kib, flushAt: 10}
	for name, options := range map[string]testnet.ServerOptions{
		"TLS 1.3":               {TLS: tls.VersionTLS13},
		"TLS 1.2":               {TLS: tls.VersionTLS12, Cipher: ciphers[0]},
		"TLS 1.2 with ChaCha20": {TLS: tls.VersionTLS12, Cipher: testnet.ChaCha20},
	} {
		parallel(t, name, func(t *testing.T) {
			s := bindEchoing(t, testnet.StartGo, options, dataplane.Spec{})
			s.read(t, curls[0], download, refusal, download, paused)

			s.server.Take()
			testnet.Must(t, s.pod.Nft("table inet loss { chain in { type filter hook input priority 0; tcp sport 443 meta length > 16000 numgen inc mod 50 == 49 drop; }; }"))
			s.read(t, curls[0], download, refusal, download, refusal)
		})
	}
}

// Each echo starts a full record, which follows others that were not searched.
func TestAStreamWithNoFramingIsSearchedAfterEachSwap(t *testing.T) {
	t.Parallel()
	const exchanges, port = 8, ":7000"
	answer := func(line string) string { return line + strings.Repeat(" ", 512*kib-len(line)) }
	s := bind(t, goServer(t), dataplane.Spec{In: "anywhere"})
	listener := tls.NewListener(testnet.Servers.Listen(t, firstAddress(s.server.Host)+port),
		&tls.Config{Certificates: []tls.Certificate{s.server.Certificate(t).TLS}})
	received := make(chan string, exchanges)
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer func() { _ = conn.Close() }()
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			received <- lines.Text()
			_, _ = io.WriteString(conn, answer(lines.Text()))
		}
	}()

	conn := s.pod.StartTLS(t, s.pod.DialWire(t, s.server.Name+port), s.server.ClientConfig())
	for range exchanges {
		wanted := answer("key=" + s.Placeholder)
		testnet.Must(t, conn.Send("key="+s.Placeholder+"\n"))
		got := readBytes(t, conn, len(wanted))
		want(t, "the line that the server received", <-received, "key="+s.Value)
		wantText(t, "the answer", string(got), wanted)
	}
}
