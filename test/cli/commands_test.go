package cli

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"unicode"

	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/loader/javaagent"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/testnet"
)

func TestEveryTableShowsARunningSandbox(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	s := startShell(t, "--pin-dir /sys/fs/bpf/tables --port 443 --secret KEY@"+server.Name)
	// The second URL keeps curl, and so its connection, waiting.
	s.do("mkfifo hold; "+curl+"%s --next file://$PWD/hold &", server.URL("/"))
	testnet.Eventually(t, "the request", func() bool { return len(server.Requests()) > 0 })

	for name, parts := range map[string][]string{
		"status":  {"swapped", "10.96.0.10", "bindings"},
		"pods":    {"run/sh", "192.0.0.6", "KEY"},
		"secrets": {"KEY", s.do("echo $KEY")[:8], server.Name, "443", "auth"},
		"hosts":   {server.Name, "run/sh", "198.1", server.Addrs[0].String()},
		"conns":   {"run/sh", server.Name, server.Addrs[0].String() + ":443", "1.3", "HTTP/2"},
		"probes":  {"libcrypto", "OpenSSL", "run/sh"},
		"explain": {"run/sh", "swaps: 1"},
	} {
		wantIn(t, succeed(t, s.ctl(name)), parts...)
		asJSON := succeed(t, ctl(t, "-o json --pin-dir /sys/fs/bpf/tables "+name))
		wantIn(t, asJSON, parts...)
		decode[any](t, asJSON)
	}
	for args, rows := range map[string]int{
		"pods --pod sh": 1, "pods --pod run/*": 1, "pods --pod other": 0, "pods --secret other": 0,
		"secrets --host " + server.Name: 1, "secrets --host other.test": 0, "hosts --host *.example.test": 1, "hosts --pod other": 0,
		"conns --host " + server.Addrs[0].String(): 1, "conns --host other.test": 0, "probes --pod other": 0,
		"hosts --host " + strings.ToUpper(server.Name) + ".": 1,
	} {
		stdout := succeed(t, s.ctl(args+" -o json"))
		want(t, args, len(decode[[]any](t, stdout)), rows)
		wantIn(t, stdout, "[")
	}
	wantIn(t, succeed(t, ctl(t, "sandboxes")), fmt.Sprint(s.Process.Pid))
	wantIn(t, succeed(t, s.ctl("explain Run/SH")), "Pod run/sh is swapping")
	_, stderr := finish(t, asNobody(ctl(t, "sandboxes")), 1)
	wantIn(t, stderr, "only to root")

	watcher := start(t, s.ctl("watch --refusals -o json"))
	testnet.Eventually(t, "an event", func() bool {
		s.do(curl+"--http1.1 %s?key=$KEY", server.URL("/"))
		return strings.HasSuffix(watcher.stdout.String(), "\n")
	})
	event := decode[maps.Event](t, watcher.stdout.String())
	want(t, "event", fmt.Sprint(event.Reason, " ", event.Secret, " ", event.Host), "in_url KEY "+server.Name)
	s.input.Close()
	want(t, "the watcher's status once the sandbox has ended", watcher.wait(), 0)
}

func TestTheOnlySandboxNeedsNoFlag(t *testing.T) {
	t.Parallel()
	// In a PID namespace, where other tests' sandboxes are not, and with no agent's pins.
	cmd := command(t, "unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", `mount -t tmpfs none /sys/fs/bpf
		kloakctl pods; mkfifo up
		start() { kloakctl run `+anySecret+` -- sh -c 'echo >up; exec sleep 1000' & read _ <up; }
		start; kloakctl pods; start; kloakctl pods; true`)
	stdout, stderr := finish(t, cmd, 0)
	want(t, "tables", strings.Count(stdout, "run/sh"), 1)
	wantIn(t, stderr, "no data plane is installed", "2 sandboxes are running: choose one with --sandbox")
}

func TestNoControlCharacterReachesTheTerminal(t *testing.T) {
	t.Parallel()
	const hostile = "a\x1b]0;x\a\u009b\u202e"
	server := startServer(t)
	cmd := run(t, "--secret KEY@"+server.Addrs[0].String()+","+server.Name, "./"+hostile)
	testnet.Must(t, os.Symlink("/bin/sh", cmd.Dir+"/"+hostile))
	s := adoptShell(t, cmd)
	watcher := start(t, s.ctl("watch"))
	testnet.Eventually(t, "an event", func() bool {
		s.do("openssl s_client -connect %s:443 -servername '%s' >/dev/null 2>&1", server.Addrs[0], hostile)
		return watcher.stdout.String() != ""
	})
	testnet.Must(t, watcher.Process.Signal(syscall.SIGINT))
	want(t, "the watcher's status", watcher.wait(), 0)

	outputs := []string{watcher.stdout.String()}
	for _, args := range []string{"pods", "pods -o json", "secrets -o json", "probes", "explain", "explain -o json"} {
		p := start(t, s.ctl(args))
		p.wait()
		outputs = append(outputs, p.stdout.String())
	}
	for _, output := range outputs {
		if strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) || !strings.Contains(output, "1b]0;x") {
			t.Errorf("the name is missing or not escaped in %q", output)
		}
	}
}

func TestInspect(t *testing.T) {
	t.Parallel()
	wantIn(t, succeed(t, ctl(t, "inspect "+kloakctl)), "Go", "yes", "aeadAESGCM")
	wantIn(t, succeed(t, ctl(t, "inspect curl -o json")), "libcrypto", `"supported": true`)
	stdout, _ := finish(t, ctl(t, "inspect true"), 1)
	wantIn(t, stdout, "No known TLS")
	_, stderr := finish(t, ctl(t, "inspect /etc/passwd"), 1)
	wantIn(t, stderr, "not a 64-bit ELF")
}

func TestJavaAgent(t *testing.T) {
	t.Parallel()
	want(t, "java-agent prints the jar", succeed(t, ctl(t, "java-agent")) == string(javaagent.Jar), true)
	cmd := run(t, anySecret+" --java --user nobody", "sh", "-c", `echo "$JAVA_TOOL_OPTIONS"; cat "${JAVA_TOOL_OPTIONS#*-javaagent:}"`)
	cmd.Env = append(cmd.Env, "JAVA_TOOL_OPTIONS=-Xmx1g")
	options, jar, _ := strings.Cut(succeed(t, cmd), "\n")
	want(t, "options", options, "-Xmx1g -javaagent:/run/kloak.jar")
	want(t, "the sandbox has the jar", jar == string(javaagent.Jar), true)
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	results := map[string]string{}
	for _, check := range decode[[]struct{ Name, Result string }](t, succeed(t, ctl(t, "doctor -o json --pin-dir /tmp/kloak"))) {
		results[check.Name] = check.Result
	}
	want(t, "the swap", results["a swap in a sandbox"], "ok")
	want(t, "a pin directory outside bpffs", results["bpffs for the agent"], "warning")

	stdout, _ := finish(t, asNobody(ctl(t, "doctor")), 1)
	wantIn(t, stdout, "failed", "run it as root")
}

func TestUninstall(t *testing.T) {
	t.Parallel()
	const pinDir = testnet.BPFFS + "/to-uninstall"
	agent, err := loader.Install(loader.Options{PinDir: pinDir, Version: "v1.2.3"})
	testnet.Must(t, err)
	key, policy := secrets.NewValue([]byte(value)), secrets.Policy{Hosts: []secrets.HostRule{secrets.AddressRule(netip.MustParseAddr("203.0.113.1"))}, In: secrets.Places{Auth: true}}
	placeholder, err := secrets.NewPlaceholder(key, policy)
	testnet.Must(t, err)
	testnet.Must(t, agent.State().Sync(maps.Desired{
		Secrets: []maps.Secret{{Name: "shop/stripe/key", Placeholder: placeholder, Value: key, Policy: policy}},
		Pods: []maps.Pod{
			{Network: maps.Network{ID: 1, Veth: 1}, Name: "shop/checkout", Secrets: []string{"shop/stripe/key"}},
			{Network: maps.Network{ID: 2, Veth: 2}, Name: "shop/no-secret"},
		},
	}))
	_, stderr := finish(t, ctl(t, "uninstall --pin-dir "+pinDir), 1)
	wantIn(t, stderr, "lock")
	testnet.Must(t, agent.Close())

	wantIn(t, succeed(t, ctl(t, "status --pin-dir "+pinDir)), "v1.2.3")
	wantIn(t, succeed(t, ctl(t, "uninstall --pin-dir "+pinDir)), "Removed", "stop working:\n  shop/checkout\nStart")
	if _, err := os.Stat(pinDir); !os.IsNotExist(err) {
		t.Errorf("%s is still there: %v", pinDir, err)
	}
	wantIn(t, succeed(t, ctl(t, "uninstall --pin-dir "+pinDir)), "No data plane")
}

func TestHelpAndCompletion(t *testing.T) {
	t.Parallel()
	complete := func(line string) []string {
		return strings.Fields(succeed(t, command(t, "bash", "-c", `source <(kloakctl completion bash)
			COMP_WORDS=(`+line+`); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _kloakctl kloakctl; echo "${COMPREPLY[@]}"`)))
	}
	pod := newStory(t).pod.Info(t).Name
	for line, expected := range map[string]string{
		"kloakctl s": "status secrets sandboxes", "kloakctl run --sec": "--secrets --secret", "kloakctl pods -o j": "json",
		"kloakctl run -- touch --": "",
	} {
		want(t, line, strings.Join(complete(line), " "), expected)
	}
	wantIn(t, strings.Join(complete("kloakctl explain ''"), " "), pod)
	for _, name := range complete("kloakctl ''") {
		if name != "help" {
			wantIn(t, succeed(t, ctl(t, name+" --help")), "Examples:", "--pin-dir", "--output")
		}
	}
	wantIn(t, succeed(t, ctl(t, "reasons wrong_*")), "wrong_host", "wrong_port", "Fix:")
	want(t, "version", succeed(t, ctl(t, "--version")), "kloakctl version dev\n")
	for _, args := range []string{"stats", "pods extra", "pods -o yaml", "pods --hots x", "pods --pod [", "explain —secret", "inspect"} {
		_, stderr := finish(t, ctl(t, args), 2)
		wantIn(t, stderr, "--help")
	}
}

func TestFlagsAsTheyAreTyped(t *testing.T) {
	t.Parallel()
	dryRun := func(flags ...string) string {
		return succeed(t, command(t, append([]string{kloakctl, "run", "--dry-run"}, flags...)...))
	}
	clean := dryRun("--secret", "KEY@xn--bcher-kva.example,a.test", "--port", "443", "--in", "header:x-key", "--keep-prefix", "sk_", "-o", "json")
	wantIn(t, clean, `"xn--bcher-kva.example"`, "443", `"header:x-key"`)
	for _, flags := range [][]string{
		{"--secret=KEY@Bücher.example.,A.TEST", "--port=443/TCP", "--in=Header:X-Key", "--keep-prefix=sk_", "-o=JSON"},
		{"-secret", " KEY @ bücher.example ,\u00a0a.test,", "-port", "0443 ", "-in", "header: x-key,", "-keep-prefix", " sk_", "--output", "json "},
		{"--secret", "KEY@bücher.example\r\na.test\r", "--port", "443\r", "--in", "header:x-key\r", "--keep-prefix", "sk_\r", "-o", "json\r"},
	} {
		want(t, fmt.Sprintf("%q", flags), dryRun(flags...), clean)
	}
}
