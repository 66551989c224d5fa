package swap_test

import (
	_ "embed"
	"io"
	"net/http"
	"strings"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

var (
	//go:embed testdata/caller.py
	pythonCaller string
	//go:embed testdata/caller.js
	nodeCaller string
)

// A caller is a real client that makes each call, such as "GET /a", with the placeholder as its
// token. It keeps its connection and asks for compression. For each call it gives the answer's
// encoding, which is "gzip" or "plain", or else "failed".
type caller func(t *testing.T, s story, calls ...string) []string

var callers = map[string]caller{
	"curl-http1":  curlCaller("--http1.1"),
	"curl-http2":  curlCaller("--http2"),
	"python":      scriptCaller("python3", "-c", pythonCaller),
	"node-fetch":  scriptCaller("node", "-e", nodeCaller, "fetch"),
	"node-http2":  scriptCaller("node", "-e", nodeCaller, "http2"),
	"go-http1":    goCaller(false),
	goHTTP2Caller: goCaller(true),
}

// This one alone puts its credential into the server's HPACK table.
const goHTTP2Caller = "go-http2"

func eachCaller(t *testing.T, test func(t *testing.T, name string, call caller)) {
	for name, call := range callers {
		parallel(t, name, func(t *testing.T) { test(t, name, call) })
	}
}

func scriptCaller(interpreter string, args ...string) caller {
	return func(t *testing.T, s story, calls ...string) []string {
		all := append(append(args[:len(args):len(args)], s.server.URL(""), "Bearer "+s.Placeholder), calls...)
		return strings.Fields(s.pod.Run(t, interpreter, all...))
	}
}

func curlCaller(version string) caller {
	return func(t *testing.T, s story, calls ...string) (answers []string) {
		var args []string
		for _, call := range calls {
			method, path, _ := strings.Cut(call, " ")
			args = append(args, "--next", "-sS", version, "--compressed", "--path-as-is", "-X", method, "-H", s.bearer(),
				"-o", "/dev/null", "-w", "encoding:%header{content-encoding}\n", s.server.URL(path))
		}
		return strings.Fields(strings.NewReplacer("encoding:\n", "plain\n", "encoding:", "").Replace(s.pod.Run(t, "curl", args[1:]...)))
	}
}

func goCaller(http2 bool) caller {
	return func(t *testing.T, s story, calls ...string) (answers []string) {
		client := &http.Client{Transport: s.pod.Transport(t, http2)}
		for _, call := range calls {
			method, path, _ := strings.Cut(call, " ")
			request, err := http.NewRequest(method, s.server.URL(path), nil)
			testnet.Must(t, err)
			request.Header.Set("Authorization", "Bearer "+s.Placeholder)
			response, err := client.Do(request)
			if err != nil {
				answers = append(answers, "failed")
				continue
			}
			_, err = io.Copy(io.Discard, response.Body)
			testnet.Must(t, err)
			testnet.Must(t, response.Body.Close())
			answers = append(answers, map[bool]string{true: "gzip", false: "plain"}[response.Uncompressed])
		}
		return answers
	}
}

// received gives each request that the server has had, with the kind of its token.
func (s story) received() (requests []string) {
	kinds := map[string]string{"Bearer " + s.Value: "value", "Bearer " + s.Placeholder: "placeholder"}
	for _, request := range s.server.Take() {
		requests = append(requests, request.Method+" "+request.URI+" "+kinds[request.Header.Get("Authorization")])
	}
	return requests
}

func wantList(t *testing.T, what string, got []string, wanted ...string) {
	t.Helper()
	if a, b := strings.Join(got, "\n"), strings.Join(wanted, "\n"); a != b {
		t.Errorf("%s:\n%s\nwant:\n%s", what, a, b)
	}
}
