package testnet

import (
	"bytes"
	"crypto/tls"
	_ "embed" // for nginx.conf
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"text/template"
)

//go:embed nginx.conf
var nginxConf string

var (
	nginxVersions = map[string]uint16{"TLSv1.2": tls.VersionTLS12, "TLSv1.3": tls.VersionTLS13}
	// For TLS 1.2, then 1.3.
	nginxSuites = map[Cipher][]string{
		AES128:   {"ECDHE-ECDSA-AES128-GCM-SHA256", "TLS_AES_128_GCM_SHA256"},
		AES256:   {"ECDHE-ECDSA-AES256-GCM-SHA384", "TLS_AES_256_GCM_SHA384"},
		ChaCha20: {"ECDHE-ECDSA-CHACHA20-POLY1305", "TLS_CHACHA20_POLY1305_SHA256"},
	}
)

// StartNginx serves a host with nginx until the test ends. nginx ends TLS and parses HTTP, and
// hands each request to the test over a Unix socket.
func StartNginx(t testing.TB, host Host, options ServerOptions) *Server {
	t.Helper()
	s, dir := newServer(host, options), TempDir(t)
	listener, err := net.Listen("unix", filepath.Join(dir, "recorder"))
	Must(t, err)
	recorder := &http.Server{Handler: s.recorder(describeNginx)}
	go func() { _ = recorder.Serve(listener) }()
	t.Cleanup(func() { _ = recorder.Close() })

	settings := struct {
		ServerOptions
		Certificate
		Dir, Protocols string
		Listen         []netip.AddrPort
		Suites         []string
	}{ServerOptions: options, Certificate: host.Certificate(t, options.Names...), Dir: dir, Suites: nginxSuites[options.Cipher]}
	for name, version := range nginxVersions {
		if options.TLS == 0 || options.TLS == version {
			settings.Protocols += " " + name
		}
	}
	for _, addr := range host.Addrs {
		settings.Listen = append(settings.Listen, netip.AddrPortFrom(addr, s.Port))
	}
	var conf bytes.Buffer
	Must(t, template.Must(template.New("").Parse(nginxConf)).Execute(&conf, settings))
	confFile := filepath.Join(dir, "nginx.conf")
	Must(t, os.WriteFile(confFile, conf.Bytes(), 0o644))

	Servers.Start(t, exec.Command("nginx", "-e", "stderr", "-c", confFile))
	// nginx writes this file once it listens.
	Eventually(t, "nginx to start", func() bool {
		_, err := os.Stat(filepath.Join(dir, "nginx.pid"))
		return err == nil
	})
	return s
}

func describeNginx(_ *http.Request, request *Request) {
	const header = "Testnet-Connection"
	fields := strings.Split(request.Header.Get(header), ",")
	request.Header.Del(header)

	request.HTTP = 1
	if fields[0] == "HTTP/2.0" {
		request.HTTP = 2
	}
	request.TLS, request.Cipher = nginxVersions[fields[1]], cipherOf(fields[2])
	request.ServerName, request.Resumed = fields[3], fields[4] == "r"
	request.Client, _ = netip.ParseAddrPort(net.JoinHostPort(fields[5], fields[6]))
}
