package testnet

import (
	"crypto/tls"
	"io"
	"net/netip"
	"testing"
	"time"
)

// Sink is a TLS server that parses nothing and answers nothing, for tests about exactly which
// bytes a server could read.
type Sink struct {
	*Server

	streams chan string
}

// StartSink serves a host until the test ends. Each connection is read to its end, or else to the
// end of the record that passes the limit, and is then closed.
func StartSink(t testing.TB, host Host, limit int64) *Sink {
	t.Helper()
	sink := &Sink{Server: newServer(host, ServerOptions{}), streams: make(chan string, 1024)}
	config := &tls.Config{Certificates: []tls.Certificate{host.Certificate(t).TLS}, SessionTicketsDisabled: true}
	for _, addr := range host.Addrs {
		listener := tls.NewListener(Servers.Listen(t, netip.AddrPortFrom(addr, sink.Port).String()), config)
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				go func() {
					sink.streams <- readRecords(conn, limit)
					_ = conn.Close()
				}()
			}
		}()
	}
	return sink
}

func readRecords(conn io.Reader, limit int64) string {
	var stream []byte
	for record := make([]byte, 1<<14); int64(len(stream)) < limit; {
		length, err := conn.Read(record)
		if stream = append(stream, record[:length]...); err != nil {
			break
		}
	}
	return string(stream)
}

// Next waits for a connection to end, and returns the plaintext that came over it.
func (s *Sink) Next(t testing.TB) string {
	t.Helper()
	select {
	case stream := <-s.streams:
		return stream
	case <-time.After(Patience):
		t.Fatalf("no connection to %s ended", s.Name)
		return ""
	}
}
