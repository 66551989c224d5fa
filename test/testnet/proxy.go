package testnet

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// Proxy is an HTTP proxy that tunnels to any host and port.
type Proxy struct {
	Addr  netip.AddrPort
	Login *url.Userinfo // that it asks for, or nil
}

// URL is what HTTPS_PROXY has for the proxy.
func (p Proxy) URL() string {
	return (&url.URL{Scheme: "http", User: p.Login, Host: p.Addr.String()}).String()
}

// Proxies has the real ones by name. Each runs in the namespace until the test ends.
var Proxies = map[string]func(testing.TB, Namespace, Proxy){"squid": StartSquid, "tinyproxy": StartTinyproxy}

const squidConf = `http_port %s
visible_hostname proxy.example.test
pid_filename none
access_log none
cache_log /dev/null
cache deny all
cache_mem 0
pinger_enable off
`

const squidLogin = `auth_param basic program /usr/lib/squid/basic_ncsa_auth %s
auth_param basic children 1
acl members proxy_auth REQUIRED
http_access deny !members
`

// StartSquid runs Squid.
func StartSquid(t testing.TB, ns Namespace, p Proxy) {
	t.Helper()
	dir, conf := TempDir(t), fmt.Sprintf(squidConf, p.Addr)
	if password, ok := p.Login.Password(); ok {
		hash := Output(t, exec.Command("openssl", "passwd", "-apr1", password))
		conf += fmt.Sprintf(squidLogin, writeFile(t, dir, "users", p.Login.Username()+":"+hash))
	}
	// Its shared memory has fixed names, and outlives it.
	cmd := exec.Command("sh", "-ec", `mount -t tmpfs tmpfs /dev/shm; exec squid -N -d 1 -f "$0"`, writeFile(t, dir, "squid.conf", conf+"http_access allow all\n"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	p.start(t, ns, cmd)
}

// StartTinyproxy runs tinyproxy.
func StartTinyproxy(t testing.TB, ns Namespace, p Proxy) {
	t.Helper()
	conf := fmt.Sprintf("Listen %s\nPort %d\nTimeout 600\nMaxClients 100\nLogLevel Warning\n", p.Addr.Addr(), p.Addr.Port())
	if password, ok := p.Login.Password(); ok {
		conf += fmt.Sprintf("BasicAuth %s %s\n", p.Login.Username(), password)
	}
	p.start(t, ns, exec.Command("tinyproxy", "-d", "-c", writeFile(t, TempDir(t), "tinyproxy.conf", conf)))
}

func (p Proxy) start(t testing.TB, ns Namespace, cmd *exec.Cmd) {
	t.Helper()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	ns.Start(t, cmd)
	Eventually(t, "the proxy to listen", func() bool {
		return ns.Do(func() error {
			conn, err := net.Dial("tcp", p.Addr.String())
			if err != nil {
				return err
			}
			return conn.Close()
		}) == nil
	})
}

func writeFile(t testing.TB, dir, name, contents string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	Must(t, os.WriteFile(path, []byte(contents), 0o644))
	return path
}
