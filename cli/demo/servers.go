package demo

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vishvananda/netlink"

	"getkloak.io/kloak/sandbox"
	"getkloak.io/kloak/sandbox/namespace"
)

// The hosts share one address, as those behind a CDN do. It is from a range for documentation.
const address = "203.0.113.10"

type servers struct {
	hosts       []string
	certificate string // in PEM
	network     namespace.Network
	http        http.Server

	mu       sync.Mutex
	requests []Request
}

func startServers(hosts ...string) (*servers, error) {
	certificate, err := selfSigned(hosts)
	if err != nil {
		return nil, err
	}
	s := &servers{hosts: hosts, certificate: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}))}
	s.http.Handler, s.http.TLSConfig = s, &tls.Config{Certificates: []tls.Certificate{certificate}}
	if s.network, err = namespace.NewNetwork(); err != nil {
		return nil, err
	}
	var listener net.Listener
	err = s.network.Do(func() (err error) {
		lo := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1, Name: "lo"}}
		own := &netlink.Addr{IPNet: netlink.NewIPNet(net.ParseIP(address))}
		if err = errors.Join(netlink.LinkSetUp(lo), netlink.AddrAdd(lo, own)); err == nil {
			listener, err = net.Listen("tcp4", address+":443")
		}
		return err
	})
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	go func() { _ = s.http.ServeTLS(listener, "", "") }() // ends with Close
	return s, nil
}

func selfSigned(hosts []string) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{DNSNames: hosts, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// ServeHTTP quotes the key in an error, as careless servers do.
func (s *servers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	http.Error(w, echoStart+token, http.StatusUnauthorized)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, Request{
		Host:     r.Host,
		Method:   r.Method,
		Path:     r.URL.Path,
		Protocol: strings.Join([]string{tls.VersionName(r.TLS.Version), r.Proto}, ", "),
		Token:    token,
	})
}

func (s *servers) received() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// machine is the servers' namespace, as the machine that a sandbox runs on.
func (s *servers) machine() sandbox.Machine {
	return sandbox.Machine{
		ResolvConf: "nameserver 127.0.0.53\n",
		Hosts:      address + " " + strings.Join(s.hosts, " ") + "\n",
		NSSwitch:   "hosts: files dns\n",
		Dial: func(ctx context.Context, network, address string) (conn net.Conn, err error) {
			err = s.network.Do(func() (err error) {
				conn, err = new(net.Dialer).DialContext(ctx, network, address)
				return err
			})
			return conn, err
		},
	}
}

func (s *servers) Close() error { return errors.Join(s.http.Close(), s.network.Close()) }
