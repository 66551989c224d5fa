package swap_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// logIn has a client log in with the placeholder, and then have the server say it back.
func logIn(t *testing.T, host testnet.Host, password string, client func(pod *dataplane.Pod, password string) *exec.Cmd, refusal string) {
	for _, in := range []string{"login", "anywhere", "auth"} {
		secret := dataplane.NewSecret(t, dataplane.Spec{Value: password, Hosts: host.Name, In: in})
		pod := dataplane.NewPod(t, secret)
		output, _ := client(pod, secret.Placeholder).CombinedOutput()
		wanted := map[string]string{"login": "hello " + secret.Placeholder, "anywhere": "hello " + secret.Placeholder, "auth": refusal}[in]
		if in == "login" {
			pod.WantCounted(t, "swapped", "outside_login")
		}
		if in == "anywhere" {
			pod.WantCounted(t, "swapped", "masked")
		}
		if !strings.Contains(string(output), wanted) {
			t.Errorf("with in: %s the client said %q, want %q", in, output, wanted)
		}
	}
}

func TestRedis(t *testing.T) {
	t.Parallel()
	host, password := testnet.NewHost(t), dataplane.Token(32)
	certificate := host.Certificate(t)
	testnet.Servers.Start(t, exec.Command("redis-server", "--port", "0", "--tls-port", "6379", "--bind", firstAddress(host),
		"--tls-cert-file", certificate.CertFile, "--tls-key-file", certificate.KeyFile, "--tls-auth-clients", "no",
		"--requirepass", password, "--save", "", "--dir", testnet.TempDir(t)))
	testnet.Eventually(t, "Redis to listen", func() bool {
		conn, err := net.Dial("tcp", firstAddress(host)+":6379")
		return err == nil && conn.Close() == nil
	})

	for _, login := range []string{"AUTH", "AUTH default", "HELLO 3 AUTH default"} {
		logIn(t, host, password, func(pod *dataplane.Pod, password string) *exec.Cmd {
			cmd := pod.Command("timeout", "60", "redis-cli", "--tls", "--cacert", testnet.CAFile, "--sni", host.Name, "-h", host.Name)
			cmd.Stdin = strings.NewReader(fmt.Sprintf("PING\n%s %s\nECHO 'hello %[2]s'\n", login, password))
			return cmd
		}, "WRONGPASS")
	}
}

func TestPostgreSQL(t *testing.T) {
	t.Parallel()
	const nobody = 65534
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(found) == 0 {
		t.Fatal("PostgreSQL is not installed: run `make test`")
	}
	tool := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(filepath.Dir(found[0]), name), args...)
		cmd.Dir, cmd.Env = "/", []string{}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		return cmd
	}
	host, password, dir := testnet.NewHost(t), dataplane.Token(32), testnet.TempDir(t)
	certificate := host.Certificate(t)
	testnet.Must(t, errors.Join(
		os.Chown(dir, nobody, nobody),
		os.Chown(certificate.KeyFile, nobody, nobody),
		os.WriteFile(dir+"/password", []byte(password), 0o644),
		// SCRAM and MD5 hash the password in the client, so only this method can be served.
		os.WriteFile(dir+"/hba", []byte("hostssl all all all password\n"), 0o644),
	))
	testnet.Output(t, tool("initdb", "--no-sync", "-D", dir+"/data", "-U", "app", "--pwfile", dir+"/password"))
	testnet.Servers.Start(t, tool("postgres", "-D", dir+"/data", "-h", firstAddress(host), "-k", dir, "-l",
		"--hba_file="+dir+"/hba", "--ssl_cert_file="+certificate.CertFile, "--ssl_key_file="+certificate.KeyFile,
		"--dynamic_shared_memory_type=mmap", "--shared_buffers=1MB"))
	testnet.Eventually(t, "PostgreSQL to start", func() bool { return tool("pg_isready", "-h", dir).Run() == nil })

	logIn(t, host, password, func(pod *dataplane.Pod, password string) *exec.Cmd {
		url := fmt.Sprintf("postgres://app:%s@%s/postgres?sslmode=verify-full&connect_timeout=60&sslrootcert=%s", password, host.Name, testnet.CAFile)
		return pod.Command(filepath.Join(filepath.Dir(found[0]), "psql"), "-Atc", "select 'hello "+password+"'", url)
	}, "password authentication failed")
}
