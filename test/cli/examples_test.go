package cli

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

// example gives the first code block under a heading of docs/run.md, for a user who is root.
func example(t *testing.T, heading string) string {
	page, err := os.ReadFile("../../docs/run.md")
	testnet.Must(t, err)
	block := regexp.MustCompile("(?s)# " + heading + "\n.*?```\\w+\n(.*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("docs/run.md has no example under %q", heading)
	}
	return strings.NewReplacer("sudo -E ", "", "sudo ", "").Replace(string(block[1]))
}

// emptyRepository is a Git server that asks for credentials.
func emptyRepository(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Header.Get("Authorization") == "":
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		w.WriteHeader(http.StatusUnauthorized)
	case strings.HasSuffix(r.URL.Path, "/HEAD"):
		fmt.Fprintln(w, "ref: refs/heads/main")
	}
}

func TestExamplesOfTheManual(t *testing.T) {
	t.Parallel()
	for heading, host := range map[string]string{
		"An API client": "api.stripe.com", "A git clone": "github.com", "A coding agent's shell": "api.github.com",
	} {
		t.Run(heading, func(t *testing.T) {
			t.Parallel()
			server := testnet.StartGo(t, testnet.NewHost(t).Alias(t, host), testnet.ServerOptions{Handler: http.HandlerFunc(emptyRepository)})
			cmd := command(t, "sh", "-ec", example(t, heading))
			ca, err := os.ReadFile(testnet.CAFile)
			testnet.Must(t, err)
			caFile := write(t, cmd.Dir, "ca.pem", string(ca))
			write(t, cmd.Dir, "secrets.yaml", strings.ReplaceAll(example(t, "The secrets file"), "sk_test_0123456789abcdefghij", value))
			write(t, cmd.Dir, "github-token", value+"\n")
			write(t, cmd.Dir, ".env", "GITHUB_TOKEN="+value+"\n")
			cmd.Env = append(cmd.Env, "GITHUB_TOKEN="+value, "CURL_CA_BUNDLE="+caFile, "GIT_SSL_CAINFO="+caFile)
			cmd.Stdin = strings.NewReader(`curl -sS -H "Authorization: Bearer $GITHUB_TOKEN" https://api.github.com/user`)
			succeed(t, cmd)

			requests := server.Take()
			last := http.Request{Header: requests[len(requests)-1].Header}
			user, password, _ := last.BasicAuth()
			if user != value && password != value && last.Header.Get("Authorization") != "Bearer "+value {
				t.Errorf("%s got %q", host, last.Header.Get("Authorization"))
			}
		})
	}
}
