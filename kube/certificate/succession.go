package certificate

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"time"
)

// The Secret's keys. Each holds a certificate and its private key.
const (
	newestKey   = "newest.pem"
	previousKey = "previous.pem"
)

// backdate allows for an API server whose clock is behind.
const backdate = time.Hour

// pair is a self-signed certificate with its key. There is no CA: the API server trusts these
// very certificates, and their keys can vouch for nothing else.
type pair struct {
	tls.Certificate
	pem []byte
}

func (p *pair) issued() time.Time       { return p.Leaf.NotBefore.Add(backdate) }
func (p *pair) lifetime() time.Duration { return p.Leaf.NotAfter.Sub(p.issued()) }

// renewal is when the pair needs a successor.
func (p *pair) renewal() time.Time { return p.issued().Add(p.lifetime() / 3 * 2) }

// trusted is when every API server has surely seen the pair in the webhooks' configuration.
func (p *pair) trusted() time.Time { return p.issued().Add(min(p.lifetime()/10, 10*time.Minute)) }

// succession is what the Secret holds. What to serve follows from it and the time alone, so
// replicas need not agree on anything else.
type succession struct {
	newest, previous *pair
}

// read leaves out whatever is damaged, expired or for another name.
func read(data map[string][]byte, host string, now time.Time) succession {
	usable := func(text []byte) *pair {
		certificate, err := tls.X509KeyPair(text, text)
		if err != nil || certificate.Leaf.VerifyHostname(host) != nil || !now.Before(certificate.Leaf.NotAfter) {
			return nil
		}
		return &pair{certificate, text}
	}
	s := succession{usable(data[newestKey]), usable(data[previousKey])}
	if s.newest == nil {
		return succession{newest: s.previous}
	}
	return s
}

// renewed returns the succession with a new pair in it, if one is due.
func (s succession) renewed(host string, lifetime time.Duration, now time.Time) (succession, error) {
	if s.newest != nil && now.Before(s.newest.renewal()) {
		return s, nil
	}
	next, err := issue(host, lifetime, now)
	return succession{newest: next, previous: s.newest}, err
}

func (s succession) data() map[string][]byte {
	data := map[string][]byte{newestKey: s.newest.pem}
	if s.previous != nil {
		data[previousKey] = s.previous.pem
	}
	return data
}

// bundle is what the API server must trust.
func (s succession) bundle() []byte {
	var bundle []byte
	for _, p := range []*pair{s.newest, s.previous} {
		if p != nil {
			bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Leaf.Raw})...)
		}
	}
	return bundle
}

func (s succession) serving(now time.Time) *pair {
	if s.previous != nil && now.Before(s.newest.trusted()) && now.Before(s.previous.Leaf.NotAfter) {
		return s.previous
	}
	return s.newest
}

func issue(host string, lifetime time.Duration, now time.Time) (*pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Kloak webhooks"},
		DNSNames:              []string{host},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("making a certificate for %s: %w", host, err)
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	certificate, err := tls.X509KeyPair(text, text)
	return &pair{certificate, text}, err
}
