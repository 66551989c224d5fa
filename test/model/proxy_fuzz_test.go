package model

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/textproto"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/test/testnet"
)

const plainGrant = "HTTP/1.1 200 OK\r\n\r\n"

// swapsInside says whether the server at a tunnel's end reads the value.
func swapsInside(t *testing.T, l *link) bool {
	s := l.session(t, host)
	s.write(typeData, []byte("GET / HTTP/1.1\r\nHost: "+host+"\r\nAuthorization: "+fuzzed.placeholder+"\r\n\r\n"), 0)
	return holdsValue(string(l.carry(s)))
}

var plainConnect = regexp.MustCompile(`^CONNECT (api\.example\.test|API\.EXAMPLE\.TEST)\.?:443 HTTP/1\.[01]\r\n((Via|X-[A-Za-z-]*):[ -~]*\r\n){0,99}\r\n$`)

// Go's parser stands for the proxy. If there is a swap, it must have read one request for the host.
func FuzzConnect(f *testing.F) {
	for seed := range uint64(8) {
		d := newDice(seed)
		f.Add(d.connectRequest(host, 443), seed)
		f.Add(detours[pick(d, "another spelling", "an unclear field")](d, make([]turn, 1), 443)[0].request, seed)
	}
	f.Add("CONNECT "+host+":443 HTTP/1.1\r\nX-Key: "+fuzzed.placeholder+"\r\n\r\n", uint64(0))
	k := fuzzKernel(f)
	f.Fuzz(func(t *testing.T, head string, seed uint64) {
		if !swapsInside(t, k.tunnel(t, newDice(seed), trustedPort, turn{head, plainGrant})) {
			if plainConnect.MatchString(head) && len(head) < 32000 {
				t.Fatalf("there is no swap after %q: %v", head, k.counts(t))
			}
			return
		}
		reader := textproto.NewReader(bufio.NewReader(strings.NewReader(head)))
		line, _ := reader.ReadLine()
		fields, err := reader.ReadMIMEHeader()
		// DEL is the one byte that Go refuses and the kernel lets by. It ends no line.
		if strings.Contains(head, "\x7f") && err != nil {
			return
		}
		rest, _ := io.ReadAll(reader.R)
		words := strings.Split(line, " ")
		if err != nil || len(rest) > 0 || len(words) != 3 || words[0] != http.MethodConnect || fields["Transfer-Encoding"] != nil ||
			strings.Trim(strings.Join(fields["Content-Length"], ""), "0") != "" {
			t.Fatalf("there is a swap after %q, which Go reads as %q, %q and %q (%v)", head, line, fields, rest, err)
		}
		for _, authority := range append(slices.DeleteFunc(fields["Host"], isTheProxy), words[1]) {
			if name := (&url.URL{Host: authority}).Hostname(); !strings.EqualFold(strings.TrimSuffix(name, "."), host) {
				t.Fatalf("there is a swap after %q, which names %q", head, name)
			}
		}
	})
}

func isTheProxy(authority string) bool {
	if addr, err := netip.ParseAddrPort(authority); err == nil {
		own := addr.Addr().Unmap()
		return addr.Port() == trustedPort && (own.IsLoopback() || slices.Contains(serverAddrs, own))
	}
	return slices.Contains([]string{"localhost:3128", "localhost.:3128"}, strings.ToLower(authority))
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\.?$`)

// readAuthority gives a name or an address, and a port that is 0 if the text is not plain.
func readAuthority(text string) (name string, addr [16]byte, port uint16) {
	name, digits, err := net.SplitHostPort(text)
	number, _ := strconv.ParseUint(digits, 10, 16)
	if err != nil || strconv.FormatUint(number, 10) != digits {
		return "", addr, 0
	}
	inBrackets := text[0] == '['
	// The kernel takes no IPv6 address with a zone, a dotted end, or eight colons.
	if a, err := netip.ParseAddr(name); err == nil && a.Is6() == inBrackets && (a.Is4() || !strings.ContainsAny(name, ".%") && strings.Count(name, ":") < 8) {
		return "", a.As16(), uint16(number)
	}
	if bare := strings.TrimSuffix(name, "."); !inBrackets && plainName.MatchString(name) && len(bare) <= 253 {
		return strings.ToLower(bare), addr, uint16(number)
	}
	return "", addr, 0
}

func FuzzAuthority(f *testing.F) {
	for _, text := range []string{
		host + ":443", "A_b-C.:65535", "a:65536", "a:0", "a:0443", "a", ":1", "a..b:1", "u@a:1", strings.Repeat("a", 253) + ".:1", strings.Repeat("a", 254) + ":1",
		"192.0.2.255:1", "192.0.2.256:1", "192.0.02.1:1", "192.0.2:1", "192.0.2.1.:1", "192-0-2-1:1", "[192.0.2.1]:1",
		"[::]:1", "[::1]:1", "[1::]:1", "[1:2:3:4:5:6:7:aBcD]:1", "[1::3:4:5:6:7:8]:1", "[::ffff:c000:201]:1", "[1::2::3]:1", "[:::]:1", "[:1::]:1", "[::1:]:1",
		"[1:2:3]:1", "[::12345]:1", "[::1%lo]:1", "[]:1", "::1:1",
	} {
		f.Add(text)
	}
	k := newKernel(f)
	k.bind(f, []*secret{{"any", fuzzed.value, fuzzed.placeholder, "*", "", []string{"auth"}}})
	f.Fuzz(func(t *testing.T, text string) {
		name, addr, port := readAuthority(text)
		if strings.Contains(text, "\r\n") || addr == podAddrs[0].As16() || addr == podAddrs[1].As16() {
			return
		}
		l := k.dialProxy(t, newDice(0), trustedPort, 0)
		l.ask("CONNECT " + text + " HTTP/1.1\r\n")
		c := k.connection(t, l.flow)
		if c.Destination.TunnelPort != port {
			t.Fatalf("%q has the port %d, want %d", text, c.Destination.TunnelPort, port)
		}
		if port == 0 {
			return
		}
		tunnel, err := k.state.Map(bpf.PatchMapTunnels).LookupBytes(bpf.PatchTunnelKey{Pod: k.pod, Connection: c.Id})
		testnet.Must(t, err)
		if got := string(bytes.TrimRight(c.Destination.Name.Text[:], "\x00")); got != name || [16]byte(tunnel) != addr {
			t.Fatalf("%q is read as %q and %x, want %q and %x", text, got, tunnel[:16], name, addr)
		}
	})
}

// Go's client says where the host's bytes begin. The proxy is trusted, so answers that Go finds
// malformed may be read in any way.
func FuzzProxyAnswers(f *testing.F) {
	for seed := range uint64(12) {
		d := newDice(seed)
		f.Add(pick(d, "", d.refusal(), d.refusal()+d.refusal())+d.grant()+"\x16\x03", seed)
	}
	f.Add("HTTP/1.0 407 \r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"+plainGrant, uint64(0))
	f.Add("HTTP/1.1 407 \r\nContent-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n"+plainGrant, uint64(0))
	k := fuzzKernel(f)
	f.Fuzz(func(t *testing.T, answers string, seed uint64) {
		l := k.dialProxy(t, newDice(seed), trustedPort, len(answers))
		first := l.heard()
		l.ask("CONNECT " + host + ":443 HTTP/1.1\r\n\r\n")
		l.hear(answers)
		start := int(k.connection(t, l.flow).Stream.ServerFirst - first)
		if start == 0 {
			return
		}
		source := strings.NewReader(answers)
		for reader := bufio.NewReader(source); ; {
			response, err := http.ReadResponse(reader, nil)
			if err != nil {
				return
			}
			if response.StatusCode/100 != 2 {
				if _, err = io.Copy(io.Discard, response.Body); err != nil {
					return
				}
			}
			read := len(answers) - source.Len() - reader.Buffered()
			if response.StatusCode/100 == 2 && read == start {
				return
			}
			if response.StatusCode/100 == 2 || read >= start {
				t.Fatalf("in %q the tunnel opens at byte %d, and Go ends a %d at byte %d", answers, start, response.StatusCode, read)
			}
		}
	})
}
