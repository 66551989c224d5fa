// Package clients runs real HTTPS clients in a pod, each as its users would write it and with
// certificate verification on. Only the server's URL and a header's value tell them of Kloak.
package clients

import (
	_ "embed" // for the scripts
	"fmt"
	"os/exec"
	"strconv"

	"getkloak.io/kloak/test/testnet"
)

// Job has a client send Rounds requests, one after another, on each of Connections at once. The
// client fails unless every answer is 200.
type Job struct {
	URL, Authorization  string
	Connections, Rounds int
}

// Client is one way to make a request.
type Client struct {
	Name string
	HTTP int // 1 or 2
	// Reuses is whether it keeps a connection for its next request.
	Reuses bool
	// Command prepares the client for a job.
	Command func(*testnet.Pod, Job) *exec.Cmd
}

var (
	//go:embed client.py
	python string
	//go:embed client.js
	node string
)

// All is every client.
var All = []Client{
	{"curl-http1", 1, true, curl("--http1.1")},
	{"curl-http2", 2, true, curl("--http2")},
	{"python-urllib", 1, false, script("python3", "-c", python, "urllib")},
	{"python-http.client", 1, true, script("python3", "-c", python, "http.client")},
	{"python-asyncio", 1, true, script("python3", "-c", python, "asyncio")},
	{"node-fetch", 1, true, script("node", "-e", node, "fetch")},
	{"node-http2", 2, true, script("node", "-e", node, "http2")},
	{"go-http1", 1, true, goClient("1")},
	{"go-http2", 2, true, goClient("2")},
}

// Proxied is the clients that go through the proxy in the pod's HTTPS_PROXY.
var Proxied = []Client{
	{"curl-http1", 1, true, curl("--http1.1")},
	{"curl-http2", 2, true, curl("--http2")},
	{"python-urllib", 1, false, script("python3", "-c", python, "urllib")},
	{"node-https", 1, true, script("node", "-e", node, "https")},
	{"node-http2", 2, true, script("node", "-e", node, "http2")},
	{"go-http1", 1, true, goClient("1")},
	{"go-http2", 2, true, goClient("2")},
}

func (job Job) args(mode string) []string {
	return []string{mode, job.URL, job.Authorization, strconv.Itoa(job.Connections), strconv.Itoa(job.Rounds)}
}

func script(interpreter, flag, source, mode string) func(*testnet.Pod, Job) *exec.Cmd {
	return func(pod *testnet.Pod, job Job) *exec.Cmd {
		return pod.Command(interpreter, append([]string{flag, source}, job.args(mode)...)...)
	}
}

func goClient(version string) func(*testnet.Pod, Job) *exec.Cmd {
	return func(pod *testnet.Pod, job Job) *exec.Cmd { return pod.Program(goProgram, job.args(version)...) }
}

func curl(version string) func(*testnet.Pod, Job) *exec.Cmd {
	return func(pod *testnet.Pod, job Job) *exec.Cmd {
		args := []string{"-fsS", "--fail-early", version, "-H", "Authorization: " + job.Authorization}
		if job.Connections > 1 {
			args = append(args, "--parallel", "--parallel-immediate", "--parallel-max", strconv.Itoa(job.Connections))
		}
		return pod.Command("curl", append(args, fmt.Sprintf("%s?[1-%d]", job.URL, job.Connections*job.Rounds))...)
	}
}
