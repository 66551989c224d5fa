//go:build bench

package bench

import (
	"bytes"
	"embed"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"text/template"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

const (
	port     = 8443 // a sidecar has no capability to listen on 443
	aes128   = "TLS_AES_128_GCM_SHA256"
	chaCha20 = "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256"
)

//go:embed testdata/nginx.conf testdata/haproxy.cfg
var configs embed.FS

// server is a process that ends TLS: the API, or a sidecar in front of it. The templates in
// testdata read its exported fields.
type server struct {
	testnet.Host
	testnet.Certificate
	Address       netip.AddrPort
	Dir, CAFile   string
	Value, Masked string
	Cipher        string
	Bulk          bool // it is for large bodies
	Upstream      *server

	pid int
}

func newServer(t *testing.T, host testnet.Host, value string) *server {
	return &server{
		Host: host, Certificate: host.Certificate(t), Address: netip.AddrPortFrom(host.Addrs[0], port),
		Dir: testnet.TempDir(t), CAFile: testnet.CAFile, Value: value, Masked: newValue(), Cipher: aes128,
	}
}

func newValue() string { return dataplane.Token(40) }

// startAPI starts the server of small requests.
func startAPI(t *testing.T) *server {
	s := newServer(t, testnet.NewHost(t), newValue())
	s.start(t, testnet.Servers, onServerCPU(s.nginx(t)...))
	return s
}

// startBulkAPI starts the server of large bodies, since nginx cannot read one without storing it.
func startBulkAPI(t *testing.T, cipher string) *server {
	s := newServer(t, testnet.NewHost(t), newValue())
	s.Bulk, s.Cipher = true, cipher
	cmd := onServerCPU(tool(t, "server"), s.Address.String(), s.CertFile, s.KeyFile, cipher)
	cmd.Env = []string{"VALUE=" + s.Value}
	s.start(t, testnet.Servers, cmd)
	return s
}

// startSidecar starts a proxy on a pod's loopback, under a name of its own.
func startSidecar(t *testing.T, pod *testnet.Pod, api *server, command func(*server, *testing.T) []string) *server {
	loopback := testnet.Host{Addrs: []netip.Addr{netip.MustParseAddr("127.0.0.1")}}
	s := newServer(t, loopback.Alias(t, ""), api.Value)
	s.Upstream = api
	// Beside the client it is quickest to wake, but for bulk it needs whichever CPU is free.
	args := command(s, t)
	if !api.Bulk {
		args = pinned(podCPU, args...)
	}
	s.start(t, pod.Namespace, pod.Command(args[0], args[1:]...))
	return s
}

func (s *server) nginx(t *testing.T) []string {
	return []string{"nginx", "-e", "stderr", "-c", s.configure(t, "nginx.conf")}
}

func (s *server) haproxy(t *testing.T) []string {
	both := testnet.Output(t, exec.Command("cat", s.CertFile, s.KeyFile))
	testnet.Must(t, os.WriteFile(filepath.Join(s.Dir, "both.pem"), []byte(both), 0o600))
	return []string{"sh", "-c", `exec haproxy -db -f "$0" >"$1"`, s.configure(t, "haproxy.cfg"), filepath.Join(s.Dir, "audit.log")}
}

func (s *server) configure(t *testing.T, name string) string {
	var text bytes.Buffer
	testnet.Must(t, template.Must(template.ParseFS(configs, "testdata/"+name)).Execute(&text, s))
	path := filepath.Join(s.Dir, name)
	testnet.Must(t, os.WriteFile(path, text.Bytes(), 0o600))
	return path
}

func (s *server) start(t *testing.T, ns testnet.Namespace, cmd *exec.Cmd) {
	t.Helper()
	ns.Start(t, cmd)
	s.pid = cmd.Process.Pid
	testnet.Eventually(t, fmt.Sprint(cmd.Args, " to listen"), func() bool {
		return nil == ns.Do(func() error {
			conn, err := net.Dial("tcp", s.Address.String())
			if err != nil {
				return err
			}
			return conn.Close()
		})
	})
}

// pinned gives a command that runs on one CPU.
func pinned(cpu int, command ...string) []string {
	return append([]string{"taskset", "-c", strconv.Itoa(cpu)}, command...)
}

func onServerCPU(command ...string) *exec.Cmd {
	args := pinned(serverCPU, command...)
	return exec.Command(args[0], args[1:]...)
}
