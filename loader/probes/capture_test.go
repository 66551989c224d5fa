package probes_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"getkloak.io/kloak/test/compat/capture"
	"getkloak.io/kloak/test/testnet"
)

// Python loads OpenSSL with dlopen, on the import.
const pythonGet = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1]).read()"

func TestCandidatesOpenTheRecordsOfBothSides(t *testing.T) {
	capture.EachSuite(t, nil, func(t *testing.T, options testnet.ServerOptions) {
		tap := capture.NewTap(t, testnet.StartNginx(t, testnet.NewHost(t), options), nil)
		for name, command := range map[string][]string{
			"Go":             {goClient},
			"shared OpenSSL": {"curl", "-sS"},
			"dlopen":         {"python3", "-c", pythonGet},
			"Node":           {"node", "-e", "require('https').get(process.argv[1], r => r.resume())"},
			"GnuTLS":         {"wget", "-qO-", "--ca-certificate", testnet.CAFile},
		} {
			t.Run(name, func(t *testing.T) {
				pod := confinedPod(t)
				pod.Run(t, command[0], append(command[1:], tap.URL)...)
				used := tap.WantOpened(t, pod)
				if keys := capture.Keys(pod); len(keys) != used.Client+used.Server {
					t.Errorf("one handshake gave %d candidates, and the keys in use are %+v", len(keys), used)
				}
				// The other hooks cannot tell the server's handshake key from the rest.
				if name != "Go" && name != "GnuTLS" && used.Server != 1 {
					t.Errorf("%d keys of the server were captured, want only the application's", used.Server)
				}
			})
		}
	})
}

func TestKeysOfAKeyUpdateAreCaptured(t *testing.T) {
	pod, tap := confinedPod(t), newTap(t)
	var output testnet.Buffer
	client := pod.Command("openssl", "s_client", "-tls1_3", "-connect", tap.Address)
	client.Stdout, client.Stderr = &output, &output
	input, err := client.StdinPipe()
	testnet.Must(t, err)
	testnet.Must(t, client.Start())
	for _, step := range [][2]string{{"K\n", "KEYUPDATE"}, {"GET / HTTP/1.0\r\n\r\n", "200 OK"}} {
		_, err = io.WriteString(input, step[0])
		testnet.Must(t, err)
		testnet.Eventually(t, fmt.Sprintf("%q", step[1]), func() bool { return strings.Contains(output.String(), step[1]) })
	}
	testnet.Must(t, client.Wait())
	if used := tap.WantOpened(t, pod); used != (capture.Used{Client: 3, Server: 2}) {
		t.Errorf("the keys in use are %+v, want the client's for the handshake, and each side's first and updated one", used)
	}
}
