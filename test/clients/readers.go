package clients

import (
	_ "embed" // for the scripts
	"os/exec"
	"slices"

	"getkloak.io/kloak/test/testnet"
)

// Reader is a client that shows what it is sent. It gets each URL in turn on one connection, and
// accepts gzip as SDKs do. It prints each body as it comes, then a line with the status and the
// X-Echo header. It fails only if a response is broken.
type Reader struct {
	Name    string
	HTTP    int // 1 or 2
	Command func(pod *testnet.Pod, authorization string, urls ...string) *exec.Cmd
}

var (
	//go:embed reader.py
	pythonReader string
	//go:embed reader.js
	nodeReader string
)

// Readers is every reader.
var Readers = []Reader{
	{"curl-http1", 1, curlReader("--http1.1")},
	{"curl-http2", 2, curlReader("--http2")},
	{"python", 1, scriptReader("python3", "-c", pythonReader)},
	{"node-fetch", 1, scriptReader("node", "-e", nodeReader, "fetch")},
	{"node-http2", 2, scriptReader("node", "-e", nodeReader, "http2")},
	{"go-http1", 1, goReader("1")},
	{"go-http2", 2, goReader("2")},
}

// CurlTrailer is the --write-out format with which curl ends a response as a [Reader] does.
const CurlTrailer = `\n%{http_code} %header{x-echo}\n`

func curlReader(version string) func(*testnet.Pod, string, ...string) *exec.Cmd {
	return func(pod *testnet.Pod, authorization string, urls ...string) *exec.Cmd {
		args := []string{"-sSN", "--fail-early", "--compressed", version, "-w", CurlTrailer, "-H", "Authorization: " + authorization}
		return pod.Command("curl", append(args, urls...)...)
	}
}

func scriptReader(interpreter string, args ...string) func(*testnet.Pod, string, ...string) *exec.Cmd {
	return func(pod *testnet.Pod, authorization string, urls ...string) *exec.Cmd {
		return pod.Command(interpreter, slices.Concat(args, []string{authorization}, urls)...)
	}
}

func goReader(version string) func(*testnet.Pod, string, ...string) *exec.Cmd {
	return func(pod *testnet.Pod, authorization string, urls ...string) *exec.Cmd {
		return pod.Program(goReaderProgram, append([]string{version, authorization}, urls...)...)
	}
}
