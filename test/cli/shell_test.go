package cli

import (
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

// shell is a sandbox that stays up, and runs one line at a time.
type shell struct {
	*process
	input io.WriteCloser
	lines int
}

func startShell(t *testing.T, flags string) *shell { return adoptShell(t, run(t, flags, "sh")) }

func adoptShell(t *testing.T, cmd *exec.Cmd) *shell {
	t.Helper()
	input, err := cmd.StdinPipe()
	testnet.Must(t, err)
	s := &shell{process: start(t, cmd), input: input}
	s.do("true")
	return s
}

// do returns what a line printed, errors included.
func (s *shell) do(format string, args ...any) string {
	s.t.Helper()
	s.lines++
	before, marker := len(s.stdout.String()), fmt.Sprintf("<line %d>", s.lines)
	_, err := fmt.Fprintf(s.input, "{ %s\n} 2>&1 </dev/null; printf '%s'\n", fmt.Sprintf(format, args...), marker)
	testnet.Must(s.t, err)
	s.expect(marker)
	return strings.TrimSpace(strings.TrimSuffix(s.stdout.String()[before:], marker))
}

// ctl is another kloakctl, which reads this sandbox.
func (s *shell) ctl(args string) *exec.Cmd {
	return ctl(s.t, args+" --sandbox "+strconv.Itoa(s.Process.Pid))
}

const curl = `curl -sS -o /dev/null -H "Authorization: Bearer $KEY" `

// token is what a server got in its one request.
func token(t *testing.T, server *testnet.Server) string {
	t.Helper()
	return strings.TrimPrefix(server.Only(t).Header.Get("Authorization"), "Bearer ")
}

func startServer(t *testing.T, families ...testnet.Family) *testnet.Server {
	return testnet.StartGo(t, testnet.NewHost(t, families...), testnet.ServerOptions{})
}
