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

func TestCandidatesOpenEveryRecordOfTheClient(t *testing.T) {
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
				most := tap.WantOpened(t, pod)
				if name == "Go" || name == "GnuTLS" {
					most *= 2 // their hooks cannot tell a server's key from a client's
				}
				if keys := capture.Keys(pod); len(keys) > most {
					t.Errorf("one handshake gave %d candidates, want at most %d", len(keys), most)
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
	if used := tap.WantOpened(t, pod); used != 3 {
		t.Errorf("the client used %d keys, want the handshake's, the application's and the updated one", used)
	}
}
