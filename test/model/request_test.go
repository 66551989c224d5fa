package model

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
)

// A phrase is text as the pod sends it and as the server must read it.
type phrase struct {
	sent, read string
	// altered says that it holds what starts like an allowed placeholder and goes on differently.
	altered bool
	// tempted says that it would have a swap if its request named the right host.
	tempted   bool
	needsHost bool
	// These have a bit for each secret, by its place in the writer's: those that it names, those
	// that are swapped in it, and those that only their rules keep out of it.
	named, swapped, withheld uint32
}

func literal(text string) phrase { return phrase{sent: text, read: text} }

func (p *phrase) add(q phrase) {
	*p = phrase{p.sent + q.sent, p.read + q.read, p.altered || q.altered, p.tempted || q.tempted, p.needsHost || q.needsHost,
		p.named | q.named, p.swapped | q.swapped, p.withheld | q.withheld}
}

type field struct {
	name  string
	value phrase
}

type request struct {
	method, host string
	hostAgrees   bool
	path         phrase
	headers      []field
	body         phrase
}

// A writer draws what a client might say to one host.
type writer struct {
	dice
	secrets []*secret
	situation
	// habit, if not 0, seeds the header value that this client repeats, under any name.
	habit uint64
	// steady, if not nil, makes each request much like the last.
	steady *routine

	line  requestLine
	rules rulebook
	// laterRules, if not nil, take their place before the request of the number changeAt.
	laterRules rulebook
	changeAt   int
	requests   int
}

// refusedByRules has a bit for each secret that the current request may not carry.
func (w *writer) refusedByRules() (bits uint32) {
	for i, s := range w.secrets {
		if !w.rules.allows(s, w.line) {
			bits |= 1 << i
		}
	}
	return bits
}

// searchesResponses says that some secret is for the host, whose responses must then be plain.
func (w *writer) searchesResponses() bool {
	return slices.ContainsFunc(w.secrets, func(s *secret) bool {
		return w.host == host && hostRules[s.hosts].host || w.host == otherHost && hostRules[s.hosts].otherHost
	})
}

// A routine has a seed for each part of a request, and seldom changes one.
type routine struct {
	dice
	seeds map[string]uint64
}

// turnTo has what comes next drawn as it was for that part of a steady client's last request.
func (w *writer) turnTo(part ...any) {
	r, name := w.steady, fmt.Sprint(part...)
	if r == nil {
		return
	}
	if r.seeds[name] == 0 || r.oneIn(16) {
		r.seeds[name] = r.Uint64()
	}
	w.dice = newDice(r.seeds[name])
}

// requestCount is high for a steady client, since the kernel's shortcuts learn from the first few.
func (w *writer) requestCount() int {
	if w.steady != nil {
		return 5 + w.IntN(8)
	}
	return 1 + w.IntN(5)
}

func (w *writer) placeholder(at situation) phrase {
	s := pick(w.dice, w.secrets...)
	p, bit := literal(s.placeholder), uint32(1)<<slices.Index(w.secrets, s)
	ruledIn := w.rules.allows(s, w.line)
	switch {
	case w.oneIn(15):
		return literal(s.placeholder[:1+w.IntN(7)] + "..")
	case w.oneIn(60) && len(s.placeholder) > 8:
		p = literal(s.placeholder[:8+w.IntN(len(s.placeholder)-8)] + "..")
		p.altered = true
	case s.allows(at) && ruledIn:
		p.read, p.needsHost, p.swapped = s.value, s.hosts != "*", bit
	case s.allows(at):
		p.withheld = bit
	}
	at.hostAgrees = true
	p.named, p.tempted = bit, s.allows(at) && ruledIn && p.read == p.sent
	return p
}

// phrase draws text with placeholders in it. Two characters follow each, or none: with one, a cut
// HTTP/2 value can be mistaken for one that the placeholder ends.
func (w *writer) phrase(place, alphabet string, size int) (p phrase) {
	at := w.situation
	at.place = place
	for range pick(w.dice, 0, 1, 1, 1, 2, 3) {
		p.add(literal(w.text(alphabet, w.IntN(size)) + "="))
		p.add(w.placeholder(at))
		if w.oneIn(2) {
			return p
		}
		p.add(literal("&&"))
	}
	p.add(literal(w.text(alphabet, w.IntN(size)) + "."))
	return p
}

func (w *writer) header(number int) field {
	w.turnTo("name", number)
	name := pick(w.dice, "Authorization", pick(w.dice, sortedKeys(isCredential)...), pick(w.dice, sortedKeys(isCredential)...))
	at := w.situation
	at.place = name
	w.turnTo("value", number)
	if w.habit != 0 && !w.oneIn(4) {
		defer func(d dice) { w.dice = d }(w.dice)
		w.dice = newDice(w.habit)
	}
	switch {
	case w.oneIn(3):
		return field{name, w.placeholder(at)}
	case isCredential[name] && w.oneIn(2):
		p := literal(w.text(letters, w.IntN(7)) + ":")
		p.add(w.placeholder(at))
		p.sent = "Basic " + base64.StdEncoding.EncodeToString([]byte(p.sent))
		p.read = "Basic " + base64.StdEncoding.EncodeToString([]byte(p.read))
		return field{name, p}
	}
	p := literal(pick(w.dice, "Bearer ", "Basic x.", "b", "a\tb"))
	p.add(w.phrase(name, letters+"-_/+;", 30))
	return field{name, p}
}

const (
	acceptEncoding = "Accept-Encoding"
	override       = "DELETE" // the value of each header that overrides
)

func (w *writer) path() phrase {
	p := literal(pick(w.dice, "/", "/a/", "/a/", "/a/b/", "/c/b/", "/c/", pick(w.dice, "/a/../", "/a/%2F", "/a;", "/a/b?_method=", "/a/%7e")))
	if w.steady == nil && !w.oneIn(4) || w.oneIn(3) {
		p.add(w.phrase("url", letters+"/?", 20))
	} else {
		p.add(literal(w.text("abce/?", w.IntN(pick(w.dice, 2, 40)))))
	}
	return p
}

// mayBeCaught says that a rule may let a value into the head before an override shows up there.
func (w *writer) mayBeCaught(head phrase) bool {
	return w.line.isOverridden && head.named&w.refusedByRules() != 0
}

func (w *writer) request(bodyHostAgrees bool) request {
	if w.requests++; w.laterRules != nil && w.requests > w.changeAt {
		w.rules = w.laterRules
	}
	w.turnTo("method")
	r := request{method: pick(w.dice, "GET", "GET", "POST", "POST", "PUT", "DELETE")}
	w.line = requestLine{method: r.method, isOverridden: w.oneIn(25)}
	w.turnTo("host")
	r.hostAgrees = !w.oneIn(12)
	r.host = pick(w.dice, w.host, w.host, strings.ToUpper(w.host), w.host+":443", w.host+".")
	if !r.hostAgrees {
		r.host = pick(w.dice, "evil.test", w.host+".evil.test", "x"+w.host, w.host+":1@evil.test", w.host[1:])
	}
	w.hostAgrees = r.hostAgrees
	w.turnTo("path")
	// What is swapped in a path depends on that path, so it is drawn twice.
	seed := w.Uint64()
	for range 2 {
		w.dice = newDice(seed)
		r.path = w.path()
		w.line.target = r.path.sent
	}
	w.turnTo("headers")
	for number := range w.IntN(5) {
		r.headers = append(r.headers, w.header(number))
	}
	w.turnTo("other headers")
	if w.line.isOverridden {
		name := pick(w.dice, "X-HTTP-Method-Override", "x_http_method", "X-Method-Override", "X-Original-URL", "X-Rewrite-Url")
		r.headers = slices.Insert(r.headers, w.IntN(len(r.headers)+1), field{name, literal(override)})
	}
	if w.oneIn(2) {
		codings := literal(pick(w.dice, "gzip", "gzip, deflate", "*", "br;q=1.0,\tgzip;q=0.8, zstd"))
		r.headers = slices.Insert(r.headers, w.IntN(len(r.headers)+1), field{acceptEncoding, codings})
	}
	w.turnTo("body")
	if r.method != "GET" {
		w.hostAgrees = r.hostAgrees && bodyHostAgrees
		// Zeros and 0x17 are what a TLS 1.3 record ends in.
		alphabet := pick(w.dice, letters+"\r\n \"", "\x00\x00\x00\x17\x18\x01\xff", "\x00")
		r.body = w.phrase("body", alphabet, pick(w.dice, 20, 20, 500, 500, 20000))
	}
	w.turnTo("framing")
	return r
}

// A script is a conversation's plaintext, and how to judge what the server read of it.
type script struct {
	// A KeyUpdate may come between two parts.
	parts [][]byte
	// Each message as the server must understand it, and whether a reset may keep it from ending.
	want     []string
	mayReset []bool
	// From this message on, if it is not 0, an HTTP/2 connection may be retired.
	mayRetire int
	// understand gives the whole messages in what the server read.
	understand func(read []byte) ([]string, error)
}

// never is wanted of a message that the server must not get whole.
const never = "(no message)"

func (s *script) add(sent []byte, want string, mayReset bool) {
	s.parts, s.want, s.mayReset = append(s.parts, sent), append(s.want, want), append(s.mayReset, mayReset)
}

// split is `understand` for a protocol in which a swap changes no length.
func (s *script) split(read []byte) (messages []string, _ error) {
	for _, want := range s.want {
		if len(read) >= len(want) {
			messages = append(messages, string(read[:len(want)]))
		}
		read = read[min(len(want), len(read)):]
	}
	return messages, nil
}

// stream is a protocol that is not HTTP.
func (w *writer) stream() *script {
	s := &script{}
	s.understand = s.split
	w.hostAgrees = true
	for range 1 + w.IntN(3) {
		p := literal("*2\r\n$4\r\nAUTH\r\n" + strings.Repeat(" ", 32))
		p.add(w.phrase("stream", letters+"\r\n\x00\x17", 100))
		p.add(literal("\r\n"))
		s.add([]byte(p.sent), p.read, p.altered)
	}
	return s
}
