package main

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestEveryFlagHasItsVariableAndIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/annotations.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, command := range newApp().Commands {
		for _, flag := range command.Flags {
			name, variables := flag.Names()[0], flag.(cli.DocGenerationFlag).GetEnvVars()
			if len(variables) == 0 || strings.ToLower(variables[0]) != "kloak_"+strings.ReplaceAll(name, "-", "_") {
				t.Errorf("%s --%s has the variables %v", command.Name, name, variables)
			}
			if !strings.Contains(string(page), "`--"+name+"`") {
				t.Errorf("docs/annotations.md lacks %s --%s", command.Name, name)
			}
		}
	}
}

func TestBadSettingsStopTheStart(t *testing.T) {
	for _, tt := range []struct{ variable, args, want string }{
		{"KLOAK_DEFAULT_IN=everywhere", "controller", "default places"},
		{"KLOAK_LOG_LEVEL=loud", "uninstall", "use debug, info"},
		{"KLOAK_LOG_LEVEL=loud", "controller --log-level=info --log-format=xml", "use json or text"},
		{"", "controller --default-hosts a.test b.test", `unexpected argument "b.test"`},
		{"", "controller --certificate-lifetime=1s", "at least 1m"},
		{"kloak_default_hosts=a.test", "controller", "write KLOAK_DEFAULT_HOSTS"},
		{"KLOAK_DEFAULT_HOST=a.test", "controller", "write KLOAK_DEFAULT_HOSTS"},
		{"\ufeffKLOAK_NODE_NAME=a", "uninstall", `"\ufeffKLOAK_NODE_NAME" means nothing`},
		{"KLOAK_TIMEOUT=240", "uninstall", "the unit s, m or h"},
		{"", "controller –namespace=a", "two plain hyphens"},
		{"KLOAK_WEBHOOK_PORT=tcp://10.96.0.2:443", "controller --log-format=JSON --log-level=WARN", "give --kubeconfig"},
		{"", "controller", "give --kubeconfig"},
	} {
		t.Run(tt.want, func(t *testing.T) {
			// Whatever goes wrong, no cluster of the developer's is reached.
			t.Setenv("KLOAK_KUBECONFIG", t.TempDir()+"/missing")
			if name, value, found := strings.Cut(tt.variable, "="); found {
				t.Setenv(name, value)
			}
			app := newApp()
			app.ErrWriter = io.Discard
			if err := app.Run(strings.Fields("kloakd " + tt.args)); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v", err)
			}
		})
	}
}
