package swap_test

import (
	"context"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func compressing(t *testing.T) *testnet.Server {
	return nginx(t, testnet.ServerOptions{Directives: "gzip on; gzip_min_length 1; gzip_types *;"})
}

func TestAResponseThatIsSearchedIsNotCompressed(t *testing.T) {
	eachCaller(t, func(t *testing.T, _ string, call caller) {
		calls := slices.Repeat([]string{"GET /"}, 5)
		s := bind(t, compressing(t), dataplane.Spec{})
		wantList(t, "the encodings", call(t, s, calls...), slices.Repeat([]string{"plain"}, len(calls))...)
		for _, request := range s.wantSwapped(t, len(calls)) {
			if asked := request.Header.Get("Accept-Encoding"); asked != "" && asked != "identity" {
				t.Errorf("the server was asked for %q", asked)
			}
		}

		s.SetPolicy(t, dataplane.Spec{Hosts: s.server.Name, Mask: secrets.MaskOff})
		wantList(t, "the encodings with no mask", call(t, s, calls...), slices.Repeat([]string{"gzip"}, len(calls))...)
		s.wantSwapped(t, len(calls))
	})
}

func TestAHostThatGetsNoValueStillCompresses(t *testing.T) {
	eachCaller(t, func(t *testing.T, _ string, call caller) {
		s := bind(t, compressing(t), dataplane.Spec{Hosts: "other.invalid"})
		wantList(t, "the encodings", call(t, s, "GET /", "GET /"), "gzip", "gzip")
		wantTokens(t, s.server, s.Placeholder, 2)
	})
}

func TestEveryCodingOfAcceptEncoding(t *testing.T) {
	const gzipAndDeflate = 0x90 // in the static table
	for name, start := range servers {
		parallel(t, name, func(t *testing.T) {
			s := bind(t, start(t, testnet.NewHost(t), testnet.ServerOptions{}), dataplane.Spec{Mask: secrets.MaskOff})
			conn := s.pod.DialHTTP2(t, s.server)
			credential := testnet.Literal(testnet.NotIndexed, true, "authorization", "Bearer "+s.Placeholder)
			asked := func(field ...byte) string {
				testnet.Must(t, conn.Exchange(0, s.block(slices.Concat(field, credential))))
				return s.wantSwapped(t, 1)[0].Header.Get("Accept-Encoding")
			}
			want(t, "the field with no mask", asked(testnet.Literal(testnet.Indexed, true, "accept-encoding", "br")...), "br")

			s.SetPolicy(t, dataplane.Spec{Hosts: s.server.Name})
			want(t, "an entry from before the mask", asked(testnet.NewestEntry), "")
			want(t, "the static entry", asked(gzipAndDeflate), "")
			for value, wanted := range map[string]string{
				"*": "", "br": "", "gzip": "", "identity": "identity", "gzip, deflate, br, zstd": "identity", strings.Repeat("gzip,", 60): "identity",
			} {
				for _, huffman := range []bool{false, true} {
					want(t, value, asked(testnet.Literal(testnet.Indexed, huffman, "accept-encoding", value)...), wanted)
					want(t, "the entry for "+value, asked(testnet.NewestEntry), wanted)
				}
			}
		})
	}
}

func TestAnEchoInAWebSocketThatWouldBeCompressedIsMasked(t *testing.T) {
	t.Parallel()
	// Long enough to be worth compressing.
	refusal := func(credential string) string { return strings.Repeat("no such key ", 40) + credential }
	refuse := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if socket, err := (&websocket.Upgrader{EnableCompression: true}).Upgrade(w, r, nil); err == nil {
			_ = socket.WriteMessage(websocket.TextMessage, []byte(refusal(r.Header.Get("Authorization"))))
			_ = socket.Close()
		}
	})
	s := bind(t, testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{Handler: refuse}), dataplane.Spec{})
	dialer := websocket.Dialer{EnableCompression: true, NetDialTLSContext: func(context.Context, string, string) (net.Conn, error) {
		return s.pod.DialTLS(t, s.server), nil
	}}
	read := func() (message string, isCompressed bool) {
		socket, response, err := dialer.Dial("wss://"+s.server.Name+"/", http.Header{"Authorization": {"Bearer " + s.Placeholder}})
		testnet.Must(t, err)
		_, text, err := socket.ReadMessage()
		testnet.Must(t, err)
		s.wantSwapped(t, 1)
		return string(text), response.Header.Get("Sec-WebSocket-Extensions") != ""
	}
	message, _ := read()
	wantText(t, "the message", message, refusal("Bearer "+s.Placeholder))

	s.SetPolicy(t, dataplane.Spec{Hosts: s.server.Name, Mask: secrets.MaskOff})
	message, isCompressed := read()
	wantText(t, "the message with no mask", message, refusal("Bearer "+s.Value))
	want(t, "compression with no mask", isCompressed, true)
}

func TestOtherOffersOfCompressionAreWithdrawn(t *testing.T) {
	t.Parallel()
	const offer = "gzip, permessage-deflate; client_max_window_bits"
	s := bind(t, goServer(t), dataplane.Spec{})
	http1, http2 := s.pod.DialTLS(t, s.server), s.pod.DialHTTP2(t, s.server)
	credential := testnet.Literal(testnet.NotIndexed, true, "authorization", "Bearer "+s.Placeholder)
	for _, name := range []string{"sec-websocket-extensions", "grpc-accept-encoding", "connect-accept-encoding"} {
		request := s.server.Get(name+": "+offer, s.bearer())
		for cut := 1; cut < strings.Index(request, s.bearer()); cut++ {
			testnet.Must(t, http1.Exchange(request[:cut], request[cut:]))
			want(t, name, s.wantSwapped(t, 1)[0].Header.Get(name), strings.Repeat("x", 1+len(offer)))
		}
		for _, field := range [][]byte{testnet.Literal(testnet.Indexed, true, name, offer), {testnet.NewestEntry}} {
			testnet.Must(t, http2.Exchange(0, s.block(slices.Concat(field, credential))))
			want(t, name+" in HTTP/2", s.wantSwapped(t, 1)[0].Header.Get(name), "identity")
		}
	}
}
