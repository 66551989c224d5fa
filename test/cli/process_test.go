package cli

import (
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

func TestKeepsDirectoryArgumentsFilesAndStatus(t *testing.T) {
	t.Parallel()
	cmd := run(t, anySecret, "./script", "-o", "two words", "\xff", "--help")
	// With no #! line, as execvp allows.
	script := write(t, cmd.Dir, "script", `pwd; printf '%s|' "$@" "$OTHER"; cat; cat <&3; echo err >&2; echo made >file; sleep 1000 & exit 42`)
	testnet.Must(t, os.Chmod(script, 0o755))
	extra, err := os.Open(write(t, cmd.Dir, "extra", "three"))
	testnet.Must(t, err)
	defer extra.Close()
	cmd.Stdin, cmd.ExtraFiles, cmd.Env = strings.NewReader("in|"), []*os.File{extra}, append(cmd.Env, "OTHER=kept")

	stdout, stderr := finish(t, cmd, 42)
	want(t, "stdout", stdout, cmd.Dir+"\n-o|two words|\xff|--help|kept|in|three")
	want(t, "stderr", stderr, "err\n")
	made, _ := os.ReadFile(cmd.Dir + "/file")
	want(t, "the file", string(made), "made\n")
}

func TestCommandThatCannotStart(t *testing.T) {
	t.Parallel()
	_, stderr := finish(t, run(t, anySecret, "no-such-program"), 127)
	wantIn(t, stderr, "no-such-program: command not found")
	_, stderr = finish(t, run(t, anySecret, "/etc/passwd"), 126)
	wantIn(t, stderr, "cannot execute /etc/passwd: permission denied")
}

// reportSignals prints the signals that it catches. Others end it.
func reportSignals([]string) error {
	caught := make(chan os.Signal, 16)
	signal.Notify(caught, syscall.SIGINT, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGWINCH)
	fmt.Println("ready")
	for s := range caught {
		fmt.Printf("got %d\n", s)
	}
	return nil
}

func TestSignalsReachTheCommandAndItsDeathIsKloakctls(t *testing.T) {
	t.Parallel()
	p := start(t, run(t, anySecret, "testnet:signals"))
	p.expect("ready")
	for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGHUP, syscall.SIGUSR1} {
		testnet.Must(t, p.Process.Signal(s))
		p.expect(fmt.Sprintf("got %d\n", s))
	}
	testnet.Must(t, syscall.Kill(-p.Process.Pid, syscall.SIGWINCH))
	p.expect(fmt.Sprintf("got %d\n", syscall.SIGWINCH))
	testnet.Must(t, p.Process.Signal(syscall.SIGTERM))
	want(t, "the signal that ended kloakctl", p.wait().Signal(), syscall.SIGTERM)
}

func TestAStopThatIsOverIsNotFollowed(t *testing.T) {
	t.Parallel()
	cmd := run(t, anySecret, "sh")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // a group in a session of its own cannot be suspended
	s := adoptShell(t, cmd)
	testnet.Must(t, s.Process.Signal(syscall.SIGSTOP))
	// With built-ins only, since an exec waits for kloakctl. Counting gives init time to report the stop.
	s.do(`(until read -r _ _ state _ </proc/$$/stat && [ $state = T ]; do :; done
		n=0; while [ $n -lt 100000 ]; do n=$((n + 1)); done; kill -CONT $$) & kill -TSTP $$`)
	testnet.Must(t, s.Process.Signal(syscall.SIGCONT))
	s.input.Close()
	want(t, "status", s.wait(), 0)
}

func TestIgnoredHangUpStaysIgnored(t *testing.T) {
	t.Parallel()
	cmd := withMounts(run(t, anySecret, "sh", "-c", "kill -HUP $$; echo alive"), "trap '' HUP")
	want(t, "output", succeed(t, cmd), "alive\n")
}
