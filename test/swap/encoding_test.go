package swap_test

import (
	"slices"
	"strings"
	"testing"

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
