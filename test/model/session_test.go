package model

import (
	"bytes"
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"io"
	"math/big"
	"net"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	_ "unsafe" // for linkname

	"golang.org/x/crypto/chacha20poly1305"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/test/testnet"
)

var certificate = sync.OnceValue(func() tls.Certificate {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		panic(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
})

// tap records what is written to a connection. Once `input` is set, it is all that can be read.
type tap struct {
	net.Conn
	written [][]byte
	input   io.Reader
}

func (c *tap) Write(data []byte) (int, error) {
	c.written = append(c.written, bytes.Clone(data))
	if c.input != nil {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func (c *tap) Read(data []byte) (int, error) {
	if c.input != nil {
		return c.input.Read(data)
	}
	return c.Conn.Read(data)
}

type sessionOptions struct {
	serverName        string
	suite             uint16 // 0 for TLS 1.3 with AES-128
	clientCertificate bool
}

// A session is a real handshake, after which the test writes the client's records itself, since no
// library lets a caller choose their sizes and padding.
type session struct {
	handshake   []byte // all that the client sent
	serverHello []byte
	keys        []bpf.StateKey
	records     []byte

	server, client       *tls.Conn
	serverTap, clientTap *tap
	serverFlights        [][]byte
	serverSecret         []byte // in TLS 1.3
	serverKey, serverIV  []byte // in TLS 1.2

	suite  uint16
	is13   bool
	secret []byte
	aead   cipher.AEAD
	iv     []byte
	number uint64
}

var handshakes = map[sessionOptions]*session{}

// newSession copies the state after an earlier handshake, since making one costs more than the
// rest of a conversation.
func newSession(t testing.TB, options sessionOptions) *session {
	if handshakes[options] == nil {
		handshakes[options] = shakeHands(t, options)
	}
	s := *handshakes[options]
	server := reflect.New(reflect.TypeFor[tls.Conn]())
	server.Elem().Set(reflect.ValueOf(s.server).Elem())
	s.server, s.keys = server.Interface().(*tls.Conn), slices.Clone(s.keys)
	return &s
}

// crypto/tls has no setting for the suites of TLS 1.3, but promises to keep these.
var (
	//go:linkname suites13 crypto/tls.defaultCipherSuitesTLS13
	suites13 []uint16
	//go:linkname suites13NoAES crypto/tls.defaultCipherSuitesTLS13NoAES
	suites13NoAES []uint16
)

func shakeHands(t testing.TB, options sessionOptions) *session {
	suite := cmp.Or(options.suite, tls.TLS_AES_128_GCM_SHA256)
	is13 := !strings.Contains(tls.CipherSuiteName(suite), "_WITH_")
	clientEnd, serverEnd := net.Pipe()
	clientTap, serverTap := &tap{Conn: clientEnd}, &tap{Conn: serverEnd}
	var keyLog strings.Builder
	serverConfig := &tls.Config{Certificates: []tls.Certificate{certificate()}, SessionTicketsDisabled: true}
	clientConfig := &tls.Config{
		ServerName: options.serverName, InsecureSkipVerify: true, KeyLogWriter: &keyLog,
		Certificates: serverConfig.Certificates, CurvePreferences: []tls.CurveID{tls.X25519},
	}
	if is13 {
		suites13, suites13NoAES = []uint16{suite}, []uint16{suite}
	} else {
		clientConfig.MaxVersion, clientConfig.CipherSuites = tls.VersionTLS12, []uint16{suite}
	}
	if options.clientCertificate {
		serverConfig.ClientAuth = tls.RequireAnyClientCert
	}
	client, server := tls.Client(clientTap, clientConfig), tls.Server(serverTap, serverConfig)
	done := make(chan error)
	go func() { done <- server.Handshake() }()
	testnet.Must(t, client.Handshake())
	testnet.Must(t, <-done)

	s := &session{
		handshake: slices.Concat(clientTap.written...), serverHello: serverTap.written[0][:64],
		server: server, client: client, serverTap: serverTap, clientTap: clientTap, suite: suite, is13: is13,
		serverFlights: serverTap.written,
	}
	logged := func(label string) []byte {
		_, line, _ := strings.Cut(keyLog.String(), label)
		secret, err := hex.DecodeString(strings.Fields(line)[1])
		testnet.Must(t, err)
		return secret
	}
	if s.is13 {
		s.setSecret(t, logged("CLIENT_HANDSHAKE_TRAFFIC_SECRET"))
		s.setSecret(t, logged("CLIENT_TRAFFIC_SECRET_0"))
		s.serverSecret = logged("SERVER_TRAFFIC_SECRET_0")
		return s
	}
	const random = 11 // its offset in a hello
	block := s.prf(logged("CLIENT_RANDOM"), slices.Concat([]byte("key expansion"), s.serverHello[random:][:32], s.handshake[random:][:32]))
	ivSize := 4
	if s.named("CHACHA") {
		ivSize = 12
	}
	s.setKey(t, block[:s.keySize()], block[2*s.keySize():][:ivSize])
	s.serverKey, s.serverIV = block[s.keySize():][:s.keySize()], block[2*s.keySize()+ivSize:][:ivSize]
	s.number = 1
	return s
}

func (s *session) named(part string) bool {
	return strings.Contains(tls.CipherSuiteName(s.suite), part)
}

func (s *session) keySize() int {
	if s.named("AES_128") {
		return 16
	}
	return 32
}

func (s *session) hash() hash.Hash {
	if s.named("SHA384") {
		return sha512.New384()
	}
	return sha256.New()
}

// prf is P_hash of RFC 5246, section 5.
func (s *session) prf(secret, seed []byte) (out []byte) {
	sum := func(data []byte) []byte {
		mac := hmac.New(s.hash, secret)
		mac.Write(data)
		return mac.Sum(nil)
	}
	for a := sum(seed); len(out) < 88; a = sum(a) {
		out = append(out, sum(slices.Concat(a, seed))...)
	}
	return out
}

// expand is HKDF-Expand-Label of RFC 8446, section 7.1.
func (s *session) expand(t testing.TB, label string, length int) []byte {
	info := string([]byte{0, byte(length), byte(6 + len(label))}) + "tls13 " + label + "\x00"
	out, err := hkdf.Expand(s.hash, s.secret, info, length)
	testnet.Must(t, err)
	return out
}

func (s *session) setSecret(t testing.TB, secret []byte) {
	s.secret = secret
	s.setKey(t, s.expand(t, "key", s.keySize()), s.expand(t, "iv", 12))
}

func (s *session) setKey(t testing.TB, key, iv []byte) {
	block, err := aes.NewCipher(key)
	testnet.Must(t, err)
	if s.named("CHACHA") {
		s.aead, err = chacha20poly1305.New(key)
	} else {
		s.aead, err = cipher.NewGCM(block)
	}
	testnet.Must(t, err)
	s.iv, s.number = iv, 0
	candidate := bpf.StateKey{KeyLength: uint8(len(key)), IvLength: uint8(len(iv))}
	copy(candidate.Key[:], key)
	copy(candidate.Iv[:], iv)
	s.keys = append(s.keys, candidate)
}

const (
	typeAlert     = 21
	typeHandshake = 22
	typeData      = 23
)

// write adds a record. Only TLS 1.3 pads.
func (s *session) write(contentType byte, content []byte, padding int) {
	be := binary.BigEndian
	number := be.AppendUint64(nil, s.number)
	s.number++
	nonce := make([]byte, 12)
	copy(nonce, s.iv)
	for i, b := range number {
		nonce[4+i] ^= b
	}
	var explicit []byte
	if len(s.iv) == 4 {
		explicit = number
	}
	aad := be.AppendUint16(append(bytes.Clone(number), contentType, 3, 3), uint16(len(content)))
	if s.is13 {
		content, contentType = slices.Concat(content, []byte{contentType}, make([]byte, padding)), typeData
	}
	header := be.AppendUint16([]byte{contentType, 3, 3}, uint16(len(explicit)+len(content)+s.aead.Overhead()))
	if s.is13 {
		aad = header
	}
	s.records = append(s.records, slices.Concat(header, explicit, s.aead.Seal(nil, nonce, content, aad))...)
}

var keyUpdate = []byte{24, 0, 0, 1, 0}

func (s *session) updateKey(t testing.TB, padding int) {
	s.write(typeHandshake, keyUpdate, padding)
	s.setSecret(t, s.expand(t, "traffic upd", len(s.secret)))
}

// serverRead gives what the server makes of the records that reached it.
func (s *session) serverRead(records []byte) ([]byte, error) {
	s.serverTap.input, s.serverTap.written = bytes.NewReader(records), nil
	return io.ReadAll(s.server)
}
