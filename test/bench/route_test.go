//go:build bench

package bench

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/testnet"
)

// pod is a [testnet.Pod], a [barePod] or a [machine].
type pod interface {
	Command(name string, args ...string) *exec.Cmd
	Do(func() error) error
}

// route is one way from a client to the API.
type route struct {
	name       string
	pod        pod
	to         *server // the API, or a sidecar
	credential string  // what the client holds
	node       *node   // nil without Kloak

	program string // in place of the work's client
	env     []string
	floats  bool // the client may run on any CPU
	started func(t *testing.T, pid int)
}

// work is what a client does; see client/main.go.
type work struct {
	client, kind string
	size         int
	method, path string // if not given, the requests vary
	varied       int    // the number of requests that the client takes in turn
	script       string
}

func direct(t *testing.T, api *server) route {
	return route{name: "direct", pod: testnet.NewPod(t), to: api, credential: api.Value}
}

func (n *node) kloak(t *testing.T, api *server, in string) route {
	return n.bind(t, api, newSecret(t, "api", api.Value, api.Name, in))
}

func (n *node) bind(t *testing.T, api *server, secret maps.Secret) route {
	return route{name: "Kloak", pod: n.newPod(t, secret), to: api, credential: secret.Placeholder, node: n}
}

// allRoutes gives direct, Kloak, nginx and HAProxy, in that order.
func allRoutes(t *testing.T, api *server) []route {
	kloak := shared.kloak(t, api, "auth")
	sidecar := func(name string, command func(*server, *testing.T) []string) route {
		pod := testnet.NewPod(t)
		return route{name: name, pod: pod, to: startSidecar(t, pod, api, command), credential: kloak.credential}
	}
	return []route{direct(t, api), kloak, sidecar("nginx", (*server).nginx), sidecar("HAProxy", (*server).haproxy)}
}

func (r route) command(t *testing.T, w work) *exec.Cmd {
	program := w.client
	if r.program != "" {
		program = r.program
	}
	args := []string{program, w.kind, r.to.Name, strconv.Itoa(port), r.to.Cipher, strconv.Itoa(w.size)}
	if !r.floats {
		args = pinned(podCPU, args...)
	}
	cmd := r.pod.Command(args[0], args[1:]...)
	cmd.Env = append(append(cmd.Env, r.env...),
		"REQUESTS="+w.requests(t, r.to.Name, r.credential), "BODY_END="+r.credential, "SCRIPT="+w.script)
	return cmd
}

// pids lists the processes that serve the route's client.
func (r route) pids() (pids []int) {
	for s := r.to; s != nil; s = s.Upstream {
		pids = append(pids, s.pid)
	}
	return pids
}

// wantPlaceholderRefused shows that a request without the real value would end the measurement.
func wantPlaceholderRefused(t *testing.T, r route, w work) {
	t.Helper()
	r.credential = newSecret(t, "unbound", r.to.Value, r.to.Name, "").Placeholder
	w.size = min(w.size, 1<<10)
	cmd := r.command(t, w)
	cmd.Stdin = strings.NewReader("1\n")
	if said, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(said), " 403") {
		t.Fatalf("a placeholder that was not swapped must give 403, but the client said %q (%v)", said, err)
	}
}
