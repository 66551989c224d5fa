package model

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/test/testnet"
)

const trustedPort, untrustedPort = 3128, 8080

// proxyHosts are what Node may give as the Host of a CONNECT.
var proxyHosts = []string{"100.99.0.1:3128", "[2001:db8:99::1]:3128", "127.0.0.1:3128", "localhost:3128"}

// dialProxy connects to a proxy that is going to say so many bytes of its own.
func (k *kernel) dialProxy(t testing.TB, d dice, port uint16, answers int) *link {
	for _, addr := range serverAddrs {
		listed := bpf.PatchProxyNetworkKey{PrefixLength: 32 + 128, Port: trustedPort, Addr: addr.As16()}
		testnet.Must(t, k.state.Map(bpf.PatchMapProxyNetworks).Put(listed, uint32(0)))
	}
	return k.dialBehind(t, d, "", port, answers)
}

// ask sends bytes to the proxy, which must get them as they are, even if the pod then sends others in
// the place of those that the kernel has not seen acknowledged.
func (l *link) ask(request string) {
	l.send([]byte(request), false)
	if l.reset || !bytes.Equal(l.out, l.sent) {
		l.t.Fatalf("the proxy did not get %.200q unchanged; %s", request, l)
	}
	c := l.kernel.connection(l.t, l.flow)
	if from := int(c.Stream.Acked - l.first); c.Stage == bpf.PatchStageSTAGE_HELLO && from < len(l.sent) {
		forger := *l
		forger.sent, forger.acked = append(slices.Clone(l.sent[:from]), l.text(letters, len(l.sent)-from)...), from
		forger.flight(from+l.IntN(len(l.sent)-from), len(l.sent))
	}
}

// hear gets the proxy's next bytes to the pod, in pieces that overlap and overtake.
func (l *link) hear(answer string) {
	first, size, got := l.heard(), l.cutter(segmentMax), make([]bool, len(answer))
	for next, tries := 0, 0; next >= 0 && next < len(answer); next, tries = slices.Index(got, false), tries+1 {
		if tries > 100+10*len(answer) {
			l.t.Fatalf("the pod cannot get byte %d of %.200q", next, answer)
		}
		from := pick(l.dice, next, next, next, l.IntN(len(answer)))
		to := min(from+size(), len(answer))
		packet := l.flow.reversed().packet(first+uint32(from), l.first+uint32(l.acked), flagACK, []byte(answer[from:to]))
		if verdict, out := run(l.t, l.kernel.replies, packet); verdict == verdictNext && bytes.Equal(out, packet) {
			copy(got[from:to], slices.Repeat([]bool{true}, to-from))
		}
	}
	l.unheard -= len(answer)
}

// inside gives the link to the host, once the proxy has had all that is for itself.
func (l *link) inside() *link {
	return &link{t: l.t, dice: l.dice, kernel: l.kernel, flow: l.flow, first: l.first + uint32(len(l.sent)), unheard: l.unheard}
}

// connectRequest is one that every proxy reads as a tunnel to that host.
func (d dice) connectRequest(host string, port uint16, more ...string) string {
	spell := func() string { return pick(d, host, host, strings.ToUpper(host), host+".") }
	fields := append(more,
		pick(d, "", fmt.Sprintf("Host: %s:%d\r\n", spell(), port), "host:"+spell()+"\r\n", "Host: "+pick(d, proxyHosts...)+"\r\n"),
		pick(d, "", "Proxy-Connection: Keep-Alive\r\n", "Content-Length: 0\r\n", "X-Host: evil.test\r\n", "Via:\r\n"),
		pick(d, "", "Proxy-Authorization: Negotiate "+d.text(letters, d.IntN(pick(d, 40, 40, 600, 3000)))+"\r\n"))
	d.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
	return fmt.Sprintf("CONNECT %s:%d HTTP/1.%d\r\n%s\r\n", spell(), port, d.IntN(2), strings.Join(fields, ""))
}

func (d dice) grant() string {
	return pick(d, "HTTP/1.1 200 Connection established\r\n", "HTTP/1.0 200\r\n", "HTTP/1.1 204 No Content\r\n") +
		pick(d, "", "", "Content-Length: 5\r\n", "Transfer-Encoding: chunked\r\n", "Via: "+d.text(letters, 200)+"\r\n") + pick(d, "\r\n", "\r\n", "\n")
}

// refusal has a page that quotes what the pod would like it to.
func (d dice) refusal() string {
	head := pick(d, "HTTP/1.1 407 Proxy Authentication Required\r\nProxy-Authenticate: Basic\r\n", "HTTP/1.1 403 Forbidden\r\n", "HTTP/1.1 503 \r\n")
	page := pick(d, "", d.grant(), d.text(letters+"\r\n", d.IntN(4000))+"\r\n"+d.grant()+"\x16\x03\x03\x00\x40\x02")
	if d.oneIn(2) {
		return fmt.Sprintf("%s%s%d\r\n\r\n%s", head, pick(d, "Content-Length: ", "content-length:"), len(page), page)
	}
	head += "Transfer-Encoding: chunked\r\n\r\n"
	for _, chunk := range d.cut([]byte(page), func() int { return 1 + d.IntN(1000) }) {
		head += fmt.Sprintf(pick(d, "%x\r\n%s\r\n", "%03X;a=b\r\n%s\r\n"), len(chunk), chunk)
	}
	return head + "0\r\n" + pick(d, "", "Expires: 0\r\n") + "\r\n"
}

// A turn is what the pod says to the proxy, and what it then waits for.
type turn struct{ request, answer string }

func (d dice) turns(host string, port uint16) (turns []turn) {
	for range pick(d, 0, 0, 1, 2) {
		turns = append(turns, turn{d.connectRequest(host, port), d.refusal()})
	}
	return append(turns, turn{d.connectRequest(host, port), d.grant()})
}

func (k *kernel) tunnel(t testing.TB, d dice, proxyPort uint16, turns ...turn) *link {
	answers := 0
	for _, turn := range turns {
		answers += len(turn.answer)
	}
	l := k.dialProxy(t, d, proxyPort, answers)
	for _, turn := range turns {
		l.ask(turn.request)
		l.hear(turn.answer)
	}
	return l.inside()
}

// reach is dial, or else a tunnel through a trusted proxy, which must make no difference.
func (k *kernel) reach(t testing.TB, d dice, host string, port uint16) *link {
	if !d.oneIn(4) {
		return k.dial(t, d, host, port)
	}
	return k.tunnel(t, d, trustedPort, d.turns(host, port)...)
}

// Each detour changes a turn, or what lies around it, so that some proxy would lead elsewhere.
var detours = map[string]func(d dice, turns []turn, port uint16) []turn{
	"another spelling": func(d dice, turns []turn, port uint16) []turn {
		target := pick(d, "evil.test@%s:%d", "%s:%d@evil.test", "%s:0%d", "%s:+%d", "%s:%d/", "https://%s:%d", " %s:%d", "%s..:%d", ".%s:%d",
			"%s:%d:80", "%s\t:%d", "%s\x00:%d", "evil.test#.%s:%d", "evil.test%%00.%s:%d", "[%s]:%d", "%s:6%d99")
		turns[d.IntN(len(turns))].request = "CONNECT " + fmt.Sprintf(target, host, port) + " HTTP/1.1\r\n\r\n"
		return turns
	},
	"an unclear field": func(d dice, turns []turn, port uint16) []turn {
		turns[d.IntN(len(turns))].request = d.connectRequest(host, port, pick(d,
			"Host: evil.test:3128", "Host: localhost.evil.test:3128", "Host: 100.99.0.2:3128", "Host: 100.99.0.1", "Host: localhost:443",
			"Host: evil.test", "Host: "+host+":80", "Host : evil.test", "Host:", "Content-Length: 60", "content-length: 0, 60", "Content-Length : 60",
			"Transfer-Encoding: chunked", " Host: evil.test", "A: b\nHost: evil.test", "A: b\rHost: evil.test", "A: b\n", "no colon", ": a")+"\r\n")
		return turns
	},
	"a refusal of the host, and a tunnel elsewhere": func(d dice, _ []turn, port uint16) []turn {
		return []turn{{d.connectRequest(host, port), d.refusal()}, {pick(d, d.connectRequest(otherHost, port), d.connectRequest(host, 80)), d.grant()}}
	},
	"a tunnel inside another": func(d dice, turns []turn, port uint16) []turn {
		return append([]turn{{d.connectRequest(pick(d, host, otherHost, "10.0.0.1"), port), d.grant()}}, turns...)
	},
	"a request before": func(d dice, turns []turn, _ uint16) []turn {
		first := pick(d, "GET http://evil.test/ HTTP/1.1\r\n\r\n", "connect evil.test:443 HTTP/1.1\r\n\r\n", "\r\n", "CONNECT evil.test:443\r\n\r\n")
		return append([]turn{{first, pick(d, d.grant(), d.refusal())}}, turns...)
	},
	"two requests at once": func(d dice, _ []turn, port uint16) []turn {
		return []turn{{d.connectRequest(host, port) + d.connectRequest(host, port), d.refusal() + d.grant()}}
	},
	"TLS to a proxy that has not granted a tunnel": func(d dice, turns []turn, _ uint16) []turn {
		last := &turns[len(turns)-1]
		last.answer = pick(d, "", d.refusal(), last.answer[:d.IntN(len(last.answer))], "HTTP/1.1 407 \r\n\r\n"+d.grant(), "HTTP/1.1 100 \r\n\r\n")
		return turns
	},
	"TLS inside a head": func(d dice, turns []turn, _ uint16) []turn {
		last := &turns[len(turns)-1]
		last.request = last.request[:len(last.request)-1-d.IntN(4)]
		return turns
	},
}

// The model knows where a tunnel leads from how it was drawn, and reads none of its bytes.
func crossProxy(t testing.TB, k *kernel, secrets []*secret, seed uint64, swaps *int) {
	d := newDice(seed)
	authority, port := pick(d, host, host, host, otherHost, "192.0.2.7", "[2001:db8::7]"), pick[uint16](d, 443, 8443)
	proxyPort, detour := pick[uint16](d, trustedPort, trustedPort, trustedPort, trustedPort, untrustedPort), ""
	turns := []turn{{fmt.Sprintf("CONNECT %s:%d HTTP/1.1\r\n\r\n", authority, port), d.grant()}}
	if authority == host || authority == otherHost {
		turns = d.turns(authority, port)
	}
	if authority == host && d.oneIn(2) {
		detour = pick(d, sortedKeys(detours)...)
		turns = detours[detour](d, turns, port)
	}
	l := k.tunnel(t, d, proxyPort, turns...)
	if detour == "" && d.oneIn(20) {
		detour, l.unheard = "TLS before the grant is acknowledged", 1
	}

	serverName, hostField := pick(d, host, host, host, otherHost, ""), pick(d, host, host, host, otherHost)
	sent := "GET / HTTP/1.1\r\nHost: " + hostField + "\r\n"
	want := sent
	for _, s := range secrets {
		at := situation{host: authority, port: port, place: "Authorization"}
		at.hostAgrees = hostField == authority && (serverName == authority || serverName == "")
		token := s.placeholder
		if detour == "" && proxyPort == trustedPort && s.allows(at) {
			token = s.value
			*swaps++
		}
		sent, want = sent+"Authorization: "+s.placeholder+"\r\n", want+"Authorization: "+token+"\r\n"
	}
	s := d.session(t, serverName)
	s.write(typeData, []byte(sent+"\r\n"), 0)
	if got := string(l.carry(s)); got != want+"\r\n" {
		t.Fatalf("after %.300q (%s), the request differs %s; %s", turns, detour, difference(got, want), l)
	}
}

func TestAValueGoesOnlyWhereATrustedProxyLeads(t *testing.T) {
	k := newKernel(t)
	var secrets []*secret
	swaps, failures := 0, 0
	for seed := *firstSeed; seed < *firstSeed+*conversations && failures < 10; seed++ {
		if secrets == nil || seed%batch == 0 {
			d := newDice(^(seed / batch))
			secrets = nil
			for i := range 6 {
				hosts, port := pick(d, host, pick(d, sortedKeys(hostRules)...)), pick(d, "", "443", "8443", fmt.Sprint(trustedPort))
				secrets = append(secrets, &secret{fmt.Sprint("secret", i), d.text(letters, 20), d.text(bpf.PlaceholderLetters, 20), hosts, port, []string{"auth"}})
			}
			k.bind(t, secrets)
		}
		if !attempt(t, seed, func(t testing.TB) { crossProxy(t, k, secrets, seed, &swaps) }) {
			failures++
		}
	}
	t.Logf("%d conversations, %d swaps", *conversations, swaps)
}

func TestATunnelMayBeAskedForInTheSYN(t *testing.T) {
	k := newKernel(t)
	k.bind(t, []*secret{fuzzed})
	l := k.dialProxy(t, newDice(0), trustedPort, len(plainGrant))
	k.connect(t, l.flow, l.first, "")
	l.queue([]byte(l.connectRequest(host, 443)))
	l.acked = len(l.sent)
	run(t, k.patch, l.flow.packet(l.first-1, 0, flagSYN, l.sent))
	run(t, k.replies, l.flow.reversed().packet(l.heard()-1, l.first+uint32(l.acked), flagSYN|flagACK, nil))
	l.hear(plainGrant)
	if !swapsInside(t, l.inside()) {
		t.Errorf("there is no swap; %s", l)
	}
}

func TestATunnelThatIsNotFollowedIsCountedWithItsReason(t *testing.T) {
	k := newKernel(t)
	own := &secret{"own", "0123456789abcdefghil", "KLOQKjkqvwxyzBCDEFGH", host + ", 10.244.0.0/16", "", []string{"auth"}}
	k.bind(t, []*secret{own})
	const line = "CONNECT " + host + ":443 HTTP/1.1\r\n"
	for _, c := range []struct {
		port            uint16
		request, counts string
	}{
		{trustedPort, line + strings.Repeat("A: b\r\n", 99) + "\r\n", "connection_followed"},
		{trustedPort, line + strings.Repeat("A: b\r\n", 100) + "\r\n", "connection_followed tunnel_unread"},
		{trustedPort, line + "A: " + strings.Repeat("b", 31995) + "\r\n\r\n", "connection_followed"},
		{trustedPort, line + "A: " + strings.Repeat("b", 31996) + "\r\n\r\n", "connection_followed tunnel_unread"},
		{trustedPort, "CONNECT " + otherHost + ":443 HTTP/1.1\r\n\r\n", ""},
		{trustedPort, "GET http://" + host + "/ HTTP/1.1\r\n\r\n", ""},
		{trustedPort, "CONNECT " + podAddrs[0].String() + ":443 HTTP/1.1\r\n\r\n", "routed_back"},
		{untrustedPort, line + "\r\n", "untrusted_proxy"},
		{trustedPort, "GET https://" + host + "/ HTTP/1.1\r\n\r\n", "no_tunnel"},
		{trustedPort, "OPTIONS https://" + host + ":8443?a HTTP/1.1\r\n\r\n", "no_tunnel"},
		{trustedPort, "GET https://" + host + ".evil.test/ HTTP/1.1\r\n\r\n", ""},
		{trustedPort, "get https://" + host + "/\r\n", ""},
		{trustedPort, "POST https://" + host + "/ 200\r\n", ""},
		{trustedPort, "GET https://" + host + "/" + strings.Repeat("a", 2500) + " HTTP/1.1\r\n\r\n", "no_tunnel"},
		// The second request starts a segment.
		{trustedPort, fmt.Sprintf("%-*s", segmentMax, "GET http://"+otherHost) + "GET https://" + host + "/ HTTP/1.1\r\n\r\n", "no_tunnel"},
		{trustedPort, "GET https://" + otherHost + "/ HTTP/1.1\r\n\r\n", ""},
		{untrustedPort, "CONNECT " + otherHost + ":443 HTTP/1.1\r\n\r\n", ""},
	} {
		l := k.dialProxy(t, newDice(0), c.port, 0)
		l.queue([]byte(c.request))
		l.flight(0, len(l.sent))
		if got := strings.Join(sortedKeys(k.counts(t)), " "); got != c.counts || l.leftInOrder() != len(l.sent) {
			t.Errorf("%.60q to port %d: %d bytes left, and %q was counted, want %q", c.request, c.port, l.leftInOrder(), got, c.counts)
		}
	}
}
