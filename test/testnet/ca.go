package testnet

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// CAFile holds the certificate of the authority that pods trust.
const CAFile = Dir + "/ca.pem"

// Roots is CAFile for Go clients.
var Roots = x509.NewCertPool()

var authority Certificate

// Certificate is a certificate and its key, for Go and as PEM files.
type Certificate struct {
	TLS               tls.Certificate
	CertFile, KeyFile string
}

func startCA() (err error) {
	authority = Certificate{CertFile: CAFile, KeyFile: Dir + "/ca.key"}
	err = authority.issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "testnet"},
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	})
	if err == nil {
		Roots.AddCert(authority.TLS.Leaf)
	}
	return err
}

// NewCertificate issues a certificate for names and addresses, good for servers and clients.
func NewCertificate(t testing.TB, names ...string) Certificate {
	t.Helper()
	template := &x509.Certificate{
		Subject:     pkix.Name{Organization: []string{"testnet leaf"}},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	dir := TempDir(t)
	certificate := Certificate{CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	Must(t, certificate.issue(template))
	return certificate
}

func (c *Certificate) issue(template *x509.Certificate) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(48*time.Hour)
	issuer, issuerKey := authority.TLS.Leaf, authority.TLS.PrivateKey
	if template.IsCA {
		issuer, issuerKey = template, key
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	c.TLS, err = tls.X509KeyPair(certPEM, keyPEM)
	return errors.Join(certErr, keyErr, err,
		os.WriteFile(c.CertFile, certPEM, 0o644), os.WriteFile(c.KeyFile, keyPEM, 0o600))
}

// TempDir is t.TempDir under [Dir], where a killed test leaves nothing and any user can look.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp(Dir, "")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	Must(t, os.Chmod(dir, 0o755))
	return dir
}
