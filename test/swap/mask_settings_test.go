package swap_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"golang.org/x/net/http2"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// firstFrames are a SETTINGS and a WINDOW_UPDATE.
const firstFrames = "\x00\x00\x06\x04\x00\x00\x00\x00\x00\x00\x03\x00\x00\x00\x64" + "\x00\x00\x04\x08\x00\x00\x00\x00\x00\x7f\xff\x00\x00"

// The server's first frames start before the client has sent any data, and end after.
func TestAnEchoIsMaskedAfterSettingsThatRecordsSplit(t *testing.T) {
	for name, version := range tlsVersions {
		parallel(t, name, func(t *testing.T) {
			host := testnet.NewHost(t)
			secret := dataplane.NewSecret(t, dataplane.Spec{Hosts: host.Name})
			pod := dataplane.NewPod(t, secret)
			config := &tls.Config{Certificates: []tls.Certificate{host.Certificate(t).TLS}, MaxVersion: version}
			listener := testnet.Servers.Listen(t, firstAddress(host)+":443")
			for cut := 1; cut <= len(firstFrames); cut++ {
				t.Run(fmt.Sprint("after ", cut), func(t *testing.T) {
					wire := pod.DialWire(t, host.Name+":443")
					accepted, err := listener.Accept()
					testnet.Must(t, err)
					defer func() { _ = accepted.Close() }()
					server := tls.Server(accepted, config)
					go func() { _, _ = io.WriteString(server, firstFrames[:cut]) }()
					client := pod.StartTLS(t, wire, host.ClientConfig())
					readBytes(t, client, cut)

					block := slices.Concat(testnet.PseudoHeaders(host.Name), testnet.Literal(testnet.NotIndexed, false, "x-api-key", secret.Placeholder))
					testnet.Must(t, errors.Join(client.Send(http2.ClientPreface), writeHeaders(client, block, true)))
					request := readBytes(t, server, len(http2.ClientPreface)+frameHeaderSize+len(block))
					token := request[len(request)-tokenSize:]
					want(t, "the server's token", string(token), secret.Value)

					const badRequest = 0x8c
					_, err = io.WriteString(server, firstFrames[cut:])
					testnet.Must(t, errors.Join(err, writeHeaders(server, []byte{badRequest}, false), http2.NewFramer(server, nil).WriteData(1, true, token)))
					response := readBytes(t, client, len(firstFrames)-cut+2*frameHeaderSize+1+tokenSize)
					want(t, "the body", string(response[len(response)-tokenSize:]), secret.Placeholder)
				})
			}
		})
	}
}

const frameHeaderSize = 9

func writeHeaders(to io.Writer, block []byte, endsStream bool) error {
	return http2.NewFramer(to, nil).WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block, EndStream: endsStream, EndHeaders: true})
}

func readBytes(t *testing.T, from io.Reader, count int) []byte {
	t.Helper()
	data := make([]byte, count)
	_, err := io.ReadFull(from, data)
	testnet.Must(t, err)
	return data
}
