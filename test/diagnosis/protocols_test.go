package diagnosis_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// exchange sends a request, and reads the head of its response.
func exchange(s *story, conn net.Conn, request string) *bufio.Reader {
	_, err := io.WriteString(conn, request)
	testnet.Must(s, err)
	reader := bufio.NewReader(conn)
	_, err = http.ReadResponse(reader, nil)
	testnet.Must(s, err)
	return reader
}

// startSOCKS serves SOCKS 5 with no login. Whatever a client asks for, it leads to the story's server.
func startSOCKS(s *story) (address string) {
	address = netip.AddrPortFrom(testnet.NewAddress(s, testnet.IPv4), 1080).String()
	listener, to := testnet.Servers.Listen(s, address), netip.AddrPortFrom(s.server.Addrs[0], s.server.Port)
	go func() {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		defer client.Close()
		// The greeting and the request each come in one piece. After an error the client fails.
		for _, answer := range [][]byte{{5, 0}, {5, 0, 0, 1, 0, 0, 0, 0, 0, 0}} {
			_, _ = client.Read(make([]byte, 512))
			_, _ = client.Write(answer)
		}
		if server, err := net.Dial("tcp", to.String()); err == nil {
			defer server.Close()
			go func() { _, _ = io.Copy(client, server) }()
			_, _ = io.Copy(server, client)
		}
	}()
	return address
}

// openWebSocket sends one masked frame, and waits for the server to close.
func openWebSocket(s *story, text string, headers ...string) {
	conn := s.pod.DialTLS(s, s.server)
	rest := exchange(s, conn, s.server.Get(append(headers, "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13")...))
	frame := []byte{0x81, 0x80 | byte(len(text)), 7, 7, 7, 7}
	for _, letter := range []byte(text) {
		frame = append(frame, letter^7)
	}
	testnet.Must(s, conn.Send(string(frame)))
	_, _ = io.Copy(io.Discard, rest)
}

func inWebSocketFrame(s *story) {
	s.serve(testnet.ServerOptions{Port: 8443, HTTP1Only: true, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if conn, frames, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			_, _ = frames.ReadByte()
		}
	})})
	s.client = func() { openWebSocket(s, `{"token":"`+s.secret.Placeholder+`"}`) }
}

func inWebSocketUpgrade(s *story, _ string) {
	s.client = func() { openWebSocket(s, "{}", "Authorization: Bearer "+s.secret.Placeholder) }
}

// signsWithSigV4 protects the key's ID too, which is swapped in each request.
func signsWithSigV4(s *story) {
	s.addSecret(s.server)()
	s.script = curl + "--aws-sigv4 aws:amz:eu-west-1:s3 -u " + s.others[len(s.others)-1].Placeholder + ":$KEY $URL"
}

func logsInToRedis(s *story) {
	host, certificate := s.server.Addrs[0].String(), s.server.Certificate(s)
	testnet.Servers.Start(s, exec.Command("redis-server", "--port", "0", "--tls-port", "6379", "--bind", host,
		"--tls-cert-file", certificate.CertFile, "--tls-key-file", certificate.KeyFile, "--tls-auth-clients", "no",
		"--requirepass", s.secret.Value, "--save", "", "--dir", testnet.TempDir(s)))
	testnet.Eventually(s, "Redis to listen", func() bool {
		conn, err := net.Dial("tcp", host+":6379")
		return err == nil && conn.Close() == nil
	})
	s.script = "REDISCLI_AUTH=$KEY timeout 60 redis-cli --tls --cacert " + testnet.CAFile + " --sni $HOST -h $HOST PING"
	s.arrived = func(output string) bool { return strings.Contains(output, "PONG") }
}

// logsInToPostgreSQL starts a server whose pg_hba.conf has a method for each of two databases.
func logsInToPostgreSQL(in, database string) func(*story) {
	return func(s *story) {
		const nobody = 65534
		found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
		if len(found) == 0 {
			s.Fatal("PostgreSQL is not installed: run `make test`")
		}
		bin, dir, certificate := filepath.Dir(found[0]), testnet.TempDir(s), s.server.Certificate(s)
		tool := func(name string, args ...string) *exec.Cmd {
			cmd := exec.Command(filepath.Join(bin, name), args...)
			cmd.Dir, cmd.Env = "/", []string{}
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
			return cmd
		}
		testnet.Must(s, errors.Join(
			os.Chown(dir, nobody, nobody),
			os.Chown(certificate.KeyFile, nobody, nobody),
			os.WriteFile(dir+"/password", []byte(s.secret.Value), 0o644),
			os.WriteFile(dir+"/hba", []byte("hostssl "+scramDatabase+" all all scram-sha-256\nhostssl all all all password\n"), 0o644),
		))
		testnet.Output(s, tool("initdb", "--no-sync", "-D", dir+"/data", "-U", "app", "--pwfile", dir+"/password"))
		testnet.Servers.Start(s, tool("postgres", "-D", dir+"/data", "-h", s.server.Addrs[0].String(), "-k", dir, "-l",
			"--hba_file="+dir+"/hba", "--ssl_cert_file="+certificate.CertFile, "--ssl_key_file="+certificate.KeyFile,
			"--dynamic_shared_memory_type=mmap", "--shared_buffers=1MB"))
		testnet.Eventually(s, "PostgreSQL to start", func() bool { return tool("pg_isready", "-h", dir).Run() == nil })

		s.setPolicy(func(spec *dataplane.Spec) { spec.In = in })
		s.script = fmt.Sprintf(`%s/psql -Atc "select 'hello'" "postgres://app:$KEY@$HOST/%s?sslmode=require&connect_timeout=60"`, bin, database)
		s.arrived = func(output string) bool { return strings.Contains(output, "hello") }
	}
}

// Two databases that every new server has.
const scramDatabase, passwordDatabase = "template1", "postgres"

func withMethodPassword(s *story, fix string) {
	if strings.Contains(fix, "places") {
		s.Errorf("the places are right, and the fix is: %s", fix)
	}
	s.script = strings.Replace(s.script, "/"+scramDatabase+"?", "/"+passwordDatabase+"?", 1)
}
