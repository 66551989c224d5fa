//go:build compat

package compat

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/cli/explain"
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/loader/probes"
	"getkloak.io/kloak/test/compat/capture"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// emptyRepository is a good answer for every client, git included.
func emptyRepository(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
	_, _ = w.Write([]byte("001e# service=git-upload-pack\n00000000"))
}

func (c client) run(t *testing.T, pod *dataplane.Pod, server *testnet.Server, token string) string {
	t.Helper()
	return c.runAt(t, pod, server.URL("/"), server.Address(), token)
}

// runAt gives what the client printed.
func (c client) runAt(t *testing.T, pod *dataplane.Pod, url, address, token string) string {
	t.Helper()
	cmd := pod.Command("sh", "-c", c.command)
	cmd.Env = append(cmd.Env, "URL="+url, "ADDRESS="+address, "AUTH=Bearer "+token)
	return testnet.Output(t, cmd)
}

func TestTheFirstRequestOfEachClientIsSwapped(t *testing.T) {
	for _, c := range clients() {
		t.Run(c.name, func(t *testing.T) {
			secret := dataplane.NewSecret(t, dataplane.Spec{Hosts: "*.example.test"})
			pod := dataplane.NewPod(t, secret)
			capture.EachSuite(t, c.lacks, func(t *testing.T, options testnet.ServerOptions) {
				for _, version := range c.http {
					options.HTTP1Only, options.Handler = version == 1, http.HandlerFunc(emptyRepository)
					server := testnet.StartNginx(t, testnet.NewHost(t), options)
					c.run(t, pod, server, secret.Placeholder)

					got := server.Only(t)
					if got.HTTP != version || got.TLS != options.TLS || got.Cipher != options.Cipher {
						t.Errorf("meant for HTTP/%d, it came over HTTP/%d, TLS %#x and %s", version, got.HTTP, got.TLS, got.Cipher)
					}
					if header := got.Header.Get("Authorization"); header != "Bearer "+secret.Value {
						t.Errorf("over HTTP/%d the server read %q, and the placeholder is %q", version, header, secret.Placeholder)
					}
				}
			})
			if stacks := supportedStacks(t, pod); !slices.Contains(stacks, c.stack) {
				t.Errorf("the pod's probes are on %q, want %q", stacks, c.stack)
			}
		})
	}
}

func TestAnUnsupportedClientSendsItsPlaceholderAndIsExplained(t *testing.T) {
	server := testnet.StartNginx(t, testnet.NewHost(t), testnet.ServerOptions{})
	secret := dataplane.NewSecret(t, dataplane.Spec{Hosts: server.Name})
	pod := dataplane.NewPod(t, secret)
	client{command: request + tool("bin/c-packed") + ` "$ADDRESS"`}.run(t, pod, server, secret.Placeholder)
	if header := server.Only(t).Header.Get("Authorization"); header != "Bearer "+secret.Placeholder {
		t.Errorf("the server read %q, want the placeholder %q", header, secret.Placeholder)
	}

	secrets, err := dataplane.Loader.State().Secrets()
	testnet.Must(t, err)
	steps := explain.Explain(explain.Facts{Pod: new(pod.Info(t)), Attached: true, Probes: probesOf(t, pod), Secrets: secrets}).Steps
	if last := steps[len(steps)-1]; last.Reason != "no_key" || !strings.Contains(last.Detail, "packed with UPX in "+tool("bin/c-packed")+" is not supported") {
		t.Errorf("explain ends with %+v", last)
	}
}

// probesOf leaves out the test's own program, through which commands enter the pod.
func probesOf(t *testing.T, pod *dataplane.Pod) []probes.Probe {
	list, err := loader.ListProbes(loader.DefaultPinDir)
	testnet.Must(t, err)
	return slices.DeleteFunc(list, func(p probes.Probe) bool { return p.Path == testnet.Self || !slices.Contains(p.Pods, pod.Network.ID) })
}

func supportedStacks(t *testing.T, pod *dataplane.Pod) (names []string) {
	for _, probe := range probesOf(t, pod) {
		for _, stack := range probe.Stacks {
			if stack.Supported {
				names = append(names, stack.Name)
			}
		}
	}
	return names
}
