package swap_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/net/websocket"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func TestPipelinedRequestsInOneWrite(t *testing.T) {
	t.Parallel()
	s := bind(t, nginx(t, testnet.ServerOptions{}), dataplane.Spec{})
	conn := s.pod.DialTLS(t, s.server)
	testnet.Must(t, conn.Send(strings.Repeat(s.request(), 3)))
	for range 3 {
		testnet.Must(t, conn.Receive())
	}
	s.wantSwapped(t, 3)
}

func (s story) post(headers ...string) string {
	return "POST" + strings.TrimPrefix(s.server.Get(append(headers, s.bearer())...), "GET")
}

func TestChunkedBodies(t *testing.T) {
	t.Parallel()
	s := bind(t, goServer(t), dataplane.Spec{In: "auth,body"})
	conn, body := s.pod.DialTLS(t, s.server), "a="+s.Placeholder+"&b=c"
	for cut := 1; cut < len(body); cut++ {
		chunks := fmt.Sprintf("%x\r\n%s\r\n%X\r\n%s\r\n0\r\n\r\n", cut, body[:cut], len(body)-cut, body[cut:])
		testnet.Must(t, conn.Exchange(s.post("Transfer-Encoding: chunked")+chunks))
		want(t, fmt.Sprint("the body cut at ", cut), s.wantSwapped(t, 1)[0].Body, "a="+s.Value+"&b=c")
	}
}

func TestExpectContinue(t *testing.T) {
	t.Parallel()
	s := bind(t, goServer(t), dataplane.Spec{In: "auth,body"})
	s.curl(t, "--http1.1", "-H", s.bearer(), "-H", "Expect: 100-continue", "-d", s.Placeholder, s.server.URL("/[1-2]"))
	for _, request := range s.wantSwapped(t, 2) {
		want(t, "the body", request.Body, s.Value)
	}
}

func TestHostAfterTheCredential(t *testing.T) {
	t.Parallel()
	s := bind(t, goServer(t), dataplane.Spec{})
	request := "GET / HTTP/1.1\r\n" + s.bearer() + "\r\nHost: " + s.server.Name + "\r\n\r\n"
	testnet.Must(t, s.pod.DialTLS(t, s.server).Exchange(request))
	s.wantSwapped(t, 1)
}

func TestALargeUploadThenAnotherRequest(t *testing.T) {
	const size = 200 << 20
	eachHTTP(t, func(t *testing.T, version string) {
		s := bind(t, goServer(t), dataplane.Spec{})
		sum := sha256.New()
		curl := s.pod.Command("curl", "-fsS", version, "-H", s.bearer(), "-T", "-", s.server.URL("/upload"),
			"--next", "-fsS", version, "-H", s.bearer(), s.server.URL("/"))
		curl.Stdin = io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), sum)
		testnet.Output(t, curl)

		requests := s.wantSwapped(t, 2)
		want(t, "the number of connections", connections(requests), 1)
		want(t, "the upload's size", requests[0].BodySize, size)
		want(t, "the upload's sum", requests[0].BodySum, [sha256.Size]byte(sum.Sum(nil)))
	})
}

func TestWebSocket(t *testing.T) {
	t.Parallel()
	echo := websocket.Handler(func(socket *websocket.Conn) { _, _ = io.Copy(socket, socket) })
	s := bind(t, testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{Handler: echo}), dataplane.Spec{})
	config, err := websocket.NewConfig("wss://"+s.server.Name+"/", s.server.URL("/"))
	testnet.Must(t, err)
	config.Header.Set("Authorization", "Bearer "+s.Placeholder)
	socket, err := websocket.NewClient(config, s.pod.DialTLS(t, s.server))
	testnet.Must(t, err)

	for _, message := range []string{s.Placeholder, s.request(), strings.Repeat("x", 3000)} {
		var reply string
		testnet.Must(t, websocket.Message.Send(socket, message))
		testnet.Must(t, websocket.Message.Receive(socket, &reply))
		want(t, "the echo", reply, message)
	}
	s.wantSwapped(t, 1)
}
