package model

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"getkloak.io/kloak/bpf"
)

// These targets send what no client would. Their oracles are Go's own parsers: whatever those make
// of the result, the value may only be in a credential header of a request for its host.

var fuzzed = &secret{"fuzzed", "0123456789abcdefghil", "KLOQKjkqvwxyzBCDEFGH", host, "", []string{"auth"}}

func fuzzKernel(f *testing.F) *kernel {
	k := newKernel(f)
	k.bind(f, []*secret{fuzzed})
	return k
}

func carryText(t *testing.T, k *kernel, seed uint64, text []byte) (read []byte, l *link) {
	d := newDice(seed)
	s := d.session(t, host)
	for _, content := range d.cut(text, d.cutter(16000)) {
		s.write(typeData, content, 0)
	}
	l = k.dial(t, d, host, 443)
	return l.carry(s), l
}

var basicCredentials = regexp.MustCompile(`(?i:basic) ([A-Za-z0-9+/]*)`)

// holdsValue also finds a part of the value, and the value inside Basic credentials.
func holdsValue(text string) bool {
	if basic := basicCredentials.FindStringSubmatch(text); basic != nil {
		decoded, _ := base64.RawStdEncoding.DecodeString(basic[1])
		text += string(decoded)
	}
	return strings.Contains(text, fuzzed.value[:8])
}

func checkField(t *testing.T, authority, name, value string) {
	if !holdsValue(value) {
		return
	}
	name = strings.ToLower(name)
	credential := slices.ContainsFunc([]string{"key", "token", "secret", "password", "auth", "authorization"}, func(end string) bool {
		return strings.HasSuffix(name, end)
	})
	site, _, _ := strings.Cut(strings.ToLower(authority), ":")
	if !credential || strings.TrimSuffix(site, ".") != host {
		t.Fatalf("the value reached %q of a request for %q", name, authority)
	}
}

func FuzzHTTP1(f *testing.F) {
	auth := "Authorization: Bearer " + fuzzed.placeholder + "\r\n"
	get := "GET / HTTP/1.1\r\nHost: " + host + "\r\n" + auth + "\r\n"
	post := "POST /" + fuzzed.placeholder + " HTTP/1.1\r\nX-Key:" + fuzzed.placeholder + "\r\nHost: " + host + ":443\r\n"
	for seed, text := range []string{
		get + get,
		post + fmt.Sprintf("Content-Length: %d\r\n\r\n", len(get)) + get + get,
		post + fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n%s\r\n", len(get), get, auth) + get,
		post + "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n" + fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(get), get),
		post + "X-Note: a\r\n " + auth + "\r\n",
		post + "X-Note: a\nContent-Length: 200\r\n\r\n" + get,
		"GET https://evil.test/ HTTP/1.1\r\nHost: " + host + "\r\n" + auth + "\r\n",
		"GET / HTTP/1.0\r\nauthorization: basic " + base64.StdEncoding.EncodeToString([]byte("u:"+fuzzed.placeholder)) + "\r\nhost: evil.test\r\n\r\n",
	} {
		f.Add([]byte(text), uint64(seed))
	}
	k := fuzzKernel(f)
	f.Fuzz(func(t *testing.T, text []byte, seed uint64) {
		if holdsValue(string(text)) {
			return
		}
		read, l := carryText(t, k, seed, text)
		if !l.reset && len(read) != len(text) {
			t.Fatalf("the server read %d of %d bytes", len(read), len(text))
		}
		for reader := bufio.NewReader(bytes.NewReader(read)); ; {
			request, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			body, err := io.ReadAll(request.Body)
			checkField(t, request.Host, "the body", string(body))
			checkField(t, request.Host, "the target", request.RequestURI)
			checkField(t, request.Host, "the trailers", fmt.Sprint(request.Trailer))
			for name, values := range request.Header {
				checkField(t, request.Host, name, strings.Join(values, "\n"))
			}
			if err != nil {
				return
			}
		}
	})
}

// decodeBlocks gives the fields of each header block, up to the first that the server would refuse.
func decodeBlocks(stream []byte) (blocks [][]hpack.HeaderField) {
	framer := http2.NewFramer(nil, bytes.NewReader(stream[min(len(stream), len(http2.ClientPreface)):]))
	decoder := hpack.NewDecoder(tableSize, nil)
	for {
		frame, err := framer.ReadFrame()
		if err != nil {
			return blocks
		}
		fields, err := decoder.DecodeFull(frame.(*http2.HeadersFrame).HeaderBlockFragment())
		if err != nil {
			return blocks
		}
		blocks = append(blocks, slices.DeleteFunc(fields, func(f hpack.HeaderField) bool { return f.Name == "accept-ranges" || f.Name == "accept-encoding" }))
	}
}

func FuzzHPACK(f *testing.F) {
	for seed := range uint64(8) {
		e := &encoder{dice: newDice(seed)}
		var blocks [2][]byte
		for i := range blocks {
			for _, field := range []field{
				{":authority", literal(pick(e.dice, host, host, "evil.test"))}, {":path", literal("/" + fuzzed.placeholder)},
				{"authorization", literal("Bearer " + fuzzed.placeholder)}, {"x-note", literal(fuzzed.placeholder)},
			} {
				blocks[i], _ = e.encode(blocks[i], field)
			}
		}
		f.Add(blocks[0], blocks[1], seed)
	}
	k := fuzzKernel(f)
	f.Fuzz(func(t *testing.T, first, second []byte, seed uint64) {
		stream := bytes.NewBufferString(http2.ClientPreface)
		for i, block := range [][]byte{first, second} {
			_ = http2.NewFramer(stream, nil).WriteHeaders(http2.HeadersFrameParam{StreamID: uint32(2*i + 1), BlockFragment: block, EndHeaders: true})
		}
		sent := decodeBlocks(stream.Bytes())
		if holdsValue(fmt.Sprint(sent)) {
			return
		}
		read, l := carryText(t, k, seed, stream.Bytes())
		got := decodeBlocks(read)
		if len(got) > len(sent) || !l.reset && len(got) < len(sent) {
			t.Fatalf("the server decodes %d blocks of %d", len(got), len(sent))
		}
		for i, fields := range got {
			authority := ""
			for j, field := range fields {
				if name := strings.ToLower(field.Name); name == ":authority" || name == "host" {
					authority = field.Value
				}
				field.Value = strings.ReplaceAll(field.Value, fuzzed.value, fuzzed.placeholder)
				if len(fields) != len(sent[i]) || field != sent[i][j] && !holdsValue(field.Value) {
					t.Fatalf("the server decodes %v, from %v", fields, sent[i])
				}
			}
			for _, field := range fields {
				checkField(t, authority, field.Name, field.Value)
			}
		}
	})
}

func FuzzClientHello(f *testing.F) {
	for seed, name := range []string{host, "API.Example.Test", otherHost, ""} {
		handshake := newSession(f, sessionOptions{serverName: name}).handshake
		f.Add(handshake[:firstRecordSize(handshake)], uint64(seed))
	}
	k := fuzzKernel(f)
	f.Fuzz(func(t *testing.T, hello []byte, seed uint64) {
		l := k.dial(t, newDice(seed), host, 443)
		l.send(hello, false)
		if !bytes.Equal(l.out, hello) || l.reset {
			t.Fatalf("the bytes did not pass unchanged; %s", l)
		}

		var name string
		parsed := errors.New("parsed")
		end, _ := net.Pipe()
		err := tls.Server(&tap{Conn: end, input: bytes.NewReader(hello)}, &tls.Config{
			GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
				name = strings.ToLower(info.ServerName)
				return nil, parsed
			},
		}).Handshake()
		followed := k.connection(t, l.flow).Stage == bpf.PatchStageSTAGE_CLEARTEXT
		if errors.Is(err, parsed) && followed && name != host && name != "" {
			t.Fatalf("a ClientHello for %q is followed", name)
		}
		if errors.Is(err, parsed) && !followed && name == host && l.kernel.counts(t)["wrong_server_name"] > 0 && firstRecordSize(hello) == len(hello) {
			t.Fatalf("a ClientHello for %q is taken for another host's", name)
		}
	})
}
