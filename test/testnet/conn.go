package testnet

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
)

// Conn is a TLS client in the test process, for tests that choose each record and segment.
type Conn struct {
	*tls.Conn
	Wire *Wire

	replies *bufio.Reader
}

// DialTLS connects from the pod to a server, and shakes hands as [Pod.StartTLS] does.
func (p *Pod) DialTLS(t testing.TB, server *Server, configure ...func(*tls.Config)) *Conn {
	t.Helper()
	config := server.ClientConfig()
	for _, change := range configure {
		change(config)
	}
	return p.StartTLS(t, p.DialWire(t, server.Address()), config)
}

// DialWire is [Pod.Dial] for TCP.
func (p *Pod) DialWire(t testing.TB, address string) *Wire {
	t.Helper()
	return &Wire{TCPConn: p.Dial(t, "tcp", address).(*net.TCPConn)}
}

// StartTLS runs [Pod.Handshake] on a wire. Each write of up to 16 KiB is then one record.
func (p *Pod) StartTLS(t testing.TB, wire *Wire, config *tls.Config) *Conn {
	t.Helper()
	config = config.Clone()
	config.DynamicRecordSizingDisabled = true
	client, err := p.Handshake(wire, config)
	Must(t, err)
	return &Conn{Conn: client, Wire: wire, replies: bufio.NewReader(client)}
}

// Send writes each text as a record.
func (c *Conn) Send(records ...string) error {
	for _, record := range records {
		if _, err := io.WriteString(c, record); err != nil {
			return err
		}
	}
	return nil
}

// Receive reads one HTTP/1.1 response. A status of 400 or more is an error.
func (c *Conn) Receive() error {
	response, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, response.Body)
	if response.StatusCode >= http.StatusBadRequest {
		err = fmt.Errorf("the server answered %s", response.Status)
	}
	return errors.Join(err, response.Body.Close())
}

// Exchange is Send, then Receive.
func (c *Conn) Exchange(records ...string) error {
	if err := c.Send(records...); err != nil {
		return err
	}
	return c.Receive()
}

// Get is the text of an HTTP/1.1 request to the host, with header lines.
func (h Host) Get(headers ...string) string {
	text := "GET / HTTP/1.1\r\nHost: " + h.Name + "\r\n"
	for _, header := range headers {
		text += header + "\r\n"
	}
	return text + "\r\n"
}

// ShakeHands makes handshakes in the pod that touch no network, as a busy workload's handshakes
// with other hosts would look to a probe.
func (p *Pod) ShakeHands(t testing.TB, count int) {
	t.Helper()
	host := Host{Name: "elsewhere.test"}
	serverConfig := &tls.Config{Certificates: []tls.Certificate{host.Certificate(t).TLS}, SessionTicketsDisabled: true}
	config := host.ClientConfig()
	config.CurvePreferences = []tls.CurveID{tls.X25519}
	for range count {
		near, far := net.Pipe()
		go func() { _ = tls.Server(far, serverConfig).Handshake() }()
		_, err := p.Handshake(near, config)
		Must(t, errors.Join(err, near.Close()))
	}
}
