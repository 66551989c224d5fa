package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

func TestRulesFromAFileOrFromFlags(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	file := filepath.Join(t.TempDir(), "secrets.yaml")
	text := "secrets:\n  - name: KEY\n    hosts: " + server.Name + "\n    mask: all\n    allow: [\"GET /repos/acme/**\", \"POST,PUT /v1/files/*\"]\n"
	testnet.Must(t, os.WriteFile(file, []byte(text), 0o600))
	for _, flags := range [][]string{
		{"--secrets", file},
		{"--secret", "KEY@" + server.Name, "--mask", "all", "--allow", "GET /repos/acme/**", "--allow", "POST,PUT /v1/files/*"},
	} {
		runWith := func(args ...string) string {
			cmd := run(t, strings.Join(flags[:2], " "))
			cmd.Args = append(append(cmd.Args[:len(cmd.Args)-1], flags[2:]...), args...)
			output, err := cmd.CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, output)
			}
			return string(output)
		}
		wantIn(t, runWith("--dry-run"), "all   GET /repos/acme/**; POST,PUT /v1/files/*")

		runWith("--", "sh", "-ec", curl+"-X PUT "+server.URL("/v1/files/7"))
		want(t, "an allowed request", token(t, server), value)
		explained := runWith("--explain", "--", "sh", "-ec", curl+"-X DELETE "+server.URL("/repos/acme/web?private=1"))
		wantIn(t, explained, `"DELETE /repos/acme/web"`)
		if token(t, server) == value || strings.Contains(explained, "private") {
			t.Errorf("the value went out in a DELETE, or its query was shown:\n%s", explained)
		}
	}
}
