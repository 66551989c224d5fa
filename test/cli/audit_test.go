package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"getkloak.io/kloak/maps/audit"
	"getkloak.io/kloak/test/testnet"
)

func auditLines(t *testing.T, path string) (lines []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	testnet.Must(t, err)
	if strings.Contains(string(text), valueEnd) || strings.Contains(string(text), "private") {
		t.Errorf("the record has the value or a query:\n%s", text)
	}
	for one := range strings.Lines(string(text)) {
		l := decode[audit.Line](t, one)
		lines = append(lines, fmt.Sprintln(l.Kind, l.Reason, l.Pod, l.Secret, l.Host, l.Method, l.Path, l.Place, l.Count))
	}
	return lines
}

func TestTheAuditLogHasTheLastLinesOfEachRun(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	path := filepath.Join(workDir(t), "audit.jsonl")
	flags := "--secret KEY@" + server.Name + " --audit-log " + path
	succeed(t, run(t, flags, "sh", "-ec", curl+"-X PUT "+server.URL("/v1/files/7?private=1")))
	want(t, "the token", token(t, server), value)
	finish(t, run(t, flags, "sh", "-c", "curl -s "+server.URL("/find/$KEY")+"; exit 3"), 3)
	want(t, "the record", strings.Join(auditLines(t, path), ""),
		"swap swapped run/sh KEY "+server.Name+" PUT /v1/files/7 auth 1\n"+
			"refusal in_url run/sh KEY "+server.Name+" GET /find/{placeholder} url 1\n")
}

func TestTheAuditLogIsTheUsersAndNotTheCommands(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	asUser := func(path string, script string) *exec.Cmd {
		cmd := run(t, "--secret KEY@"+server.Name+" --audit-log "+path, "sh", "-c", script)
		cmd.Env = append(cmd.Env, fmt.Sprint("SUDO_UID=", nobody), fmt.Sprint("SUDO_GID=", nobody))
		return cmd
	}
	cmd := asUser("audit.jsonl", curl+server.URL("/first")+"; sleep 2; echo forged >audit.jsonl; rm -f audit.jsonl; "+curl+server.URL("/second"))
	succeed(t, cmd)
	path := filepath.Join(cmd.Dir, "audit.jsonl")
	want(t, "the number of lines", len(auditLines(t, path)), 2)
	var stat syscall.Stat_t
	testnet.Must(t, syscall.Stat(path, &stat))
	want(t, "its owner and mode", fmt.Sprintf("%d %o", stat.Uid, stat.Mode&0o777), fmt.Sprint(nobody, " 600"))

	link := filepath.Join(cmd.Dir, "link")
	testnet.Must(t, os.Symlink(path, link))
	for _, refused := range []string{write(t, cmd.Dir, "roots", ""), link, cmd.Dir, cmd.Dir + "/no/such"} {
		stdout, stderr := finish(t, asUser(refused, "echo ran"), 125)
		want(t, "the command's output", stdout, "")
		wantIn(t, stderr, "--audit-log", refused)
	}
}

func TestTwoWatchersBesideTheAuditLog(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	path := filepath.Join(workDir(t), "audit.jsonl")
	s := startShell(t, "--secret KEY@"+server.Name+" --audit-log "+path)
	text, json := start(t, s.ctl("watch --secret KEY --count 1")), start(t, s.ctl("watch --secret KEY --count 1 -o json"))
	testnet.Eventually(t, "an event for each watcher", func() bool {
		s.do("%s", curl+server.URL("/watched?private=1"))
		return text.stdout.String() != "" && json.stdout.String() != ""
	})
	want(t, "the watchers' statuses", text.wait()|json.wait(), 0)
	wantIn(t, text.stdout.String(), "swapped", `"GET /watched"`)
	wantIn(t, json.stdout.String(), `"path":"/watched"`, `"place":"auth"`)
	testnet.Eventually(t, "a line while the command runs", func() bool { return len(auditLines(t, path)) > 0 })
}
