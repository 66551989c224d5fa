package testnet

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/chacha20poly1305"
)

// StartKeyUpdating is [StartGo] for a server of HTTP/1.1 that sends a KeyUpdate before its answer,
// and then closes. crypto/tls never starts one, so the server seals those records itself.
func StartKeyUpdating(t testing.TB, host Host, handler http.Handler) *Server {
	t.Helper()
	var keyLogs sync.Map // by the client's address
	configure := func(config *tls.Config) {
		config.SessionTicketsDisabled = true // or record 0 would be a ticket
		config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			own := config.Clone()
			own.KeyLogWriter = new(Buffer)
			keyLogs.Store(hello.Conn.RemoteAddr().String(), own.KeyLogWriter)
			return own, nil
		}
	}
	answer := func(w http.ResponseWriter, r *http.Request) {
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, r)
		response := recorder.Result()
		response.ContentLength, response.Close = int64(recorder.Body.Len()), true
		keyLog, _ := keyLogs.Load(r.RemoteAddr)
		conn, _, err := http.NewResponseController(w).Hijack()
		if err == nil {
			err = updateAndAnswer(conn.(*tls.Conn), fmt.Sprint(keyLog), response)
		}
		if err != nil {
			t.Errorf("answer after a KeyUpdate: %v", err)
		}
	}
	return StartGo(t, host, ServerOptions{TLS: tls.VersionTLS13, HTTP1Only: true, ConfigureTLS: configure, Handler: http.HandlerFunc(answer)})
}

func updateAndAnswer(conn *tls.Conn, keyLog string, response *http.Response) error {
	const alert, handshake, applicationData = 21, 22, 23
	keyUpdate, closeNotify := []byte{24, 0, 0, 1, 0}, []byte{1, 0}

	wire := conn.NetConn().(*net.TCPConn)
	defer func() { _ = wire.Close() }()
	_, line, _ := strings.Cut(keyLog, "SERVER_TRAFFIC_SECRET_0")
	secret, err := hex.DecodeString(strings.Fields(line)[1])
	var text bytes.Buffer
	if err := errors.Join(err, response.Write(&text)); err != nil {
		return err
	}
	first := trafficSecret{secret, conn.ConnectionState().CipherSuite}
	next := trafficSecret{first.expand("traffic upd", len(secret)), first.suite}
	_, err = wire.Write(slices.Concat(first.seal(0, handshake, keyUpdate),
		next.seal(0, applicationData, text.Bytes()), next.seal(1, alert, closeNotify)))
	// To close with bytes unread would reset the connection.
	_ = wire.CloseWrite()
	_, _ = io.Copy(io.Discard, wire)
	return err
}

// trafficSecret is of a suite with SHA-256, since Go prefers those. Its methods ignore errors that
// only wrong lengths cause.
type trafficSecret struct {
	bytes []byte
	suite uint16
}

// expand is HKDF-Expand-Label (RFC 8446, 7.1) with no context.
func (s trafficSecret) expand(label string, length int) []byte {
	label = "tls13 " + label
	out, _ := hkdf.Expand(sha256.New, s.bytes, string([]byte{0, byte(length), byte(len(label))})+label+"\x00", length)
	return out
}

func (s trafficSecret) seal(number uint64, kind byte, content []byte) []byte {
	aead, _ := chacha20poly1305.New(s.expand("key", 32))
	if s.suite == tls.TLS_AES_128_GCM_SHA256 {
		block, _ := aes.NewCipher(s.expand("key", 16))
		aead, _ = cipher.NewGCM(block)
	}
	nonce := s.expand("iv", aead.NonceSize())
	subtle.XORBytes(nonce[4:], nonce[4:], binary.BigEndian.AppendUint64(nil, number))
	header := binary.BigEndian.AppendUint16([]byte{23, 3, 3}, uint16(len(content)+1+aead.Overhead()))
	return aead.Seal(slices.Clone(header), nonce, append(content, kind), header)
}
