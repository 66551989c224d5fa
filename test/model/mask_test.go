package model

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps/secrets"
)

// An echo is a text that the server has got, and what the client should read in its place.
type echo struct {
	text, masked string
	mask         secrets.Mask
}

func drawMaskedSecrets(d dice) (all []*secret) {
	for _, name := range []string{"a", "b", "c", "d", "e", "f", "all", "off"} {
		length := pick(d, 8, 9+d.IntN(24), 36, 36, 40+d.IntN(100), 250+d.IntN(20), pick(d, 36, 600, 2100))
		all = append(all, &secret{
			name: name, hosts: host, in: []string{"auth"}, placeholder: d.text(bpf.PlaceholderLetters, length),
			value: d.text("bcdfghlmpru0123456789"+pick(d, "", "", `!"`), pick(d, length, length, max(8, length-3))),
		})
	}
	return all
}

// maskOf goes by the secret's name.
func maskOf(s *secret) secrets.Mask {
	return map[string]secrets.Mask{"all": secrets.MaskAll, "off": secrets.MaskOff}[s.name]
}

// credentials gives a header's value, and the echoes that it makes possible.
func (d dice) credentials(s *secret) (string, []echo) {
	cut := s.placeholder[:len(s.value)]
	echoes := []echo{{s.value, cut, maskOf(s)}}
	if !d.oneIn(4) {
		return "Bearer " + s.placeholder, echoes
	}
	user, coding := d.text("etaoin", d.IntN(6))+":", base64.RawStdEncoding
	echoes = append(echoes, echo{coding.EncodeToString([]byte(user + s.value)), coding.EncodeToString([]byte(user + cut)), maskOf(s)})
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+s.placeholder)), echoes
}

// echoing gives a text of about that length with echoes in it, and near misses of them.
func (d dice) echoing(echoes []echo, length int, marks ...int) string {
	filler := d.text("etaoin etaoin,", 61)
	text := strings.Repeat(filler, length/len(filler)+1)[:length]
	var places []int
	for range pick(d, 0, 1, 1, 2, 5) {
		places = append(places, pick(d, 0, length, d.IntN(length+1), d.IntN(length+1), pick(d, append(marks, 0)...)-3+d.IntN(6)))
	}
	slices.Sort(places)
	for _, at := range slices.Backward(places) {
		e := pick(d, echoes...).text
		if at >= 0 && at <= length {
			text = text[:at] + pick(d, e, e, e, e+e, e[:len(e)-1]+"!", "!"+e[1:]) + text[at:]
		}
	}
	return text
}

// masked is the oracle: each echo that starts before the limit gives way.
func masked(text string, echoes []echo, limit int, instead func(echo) string, rest func(string) string) string {
	var out strings.Builder
	for {
		first, found := len(text), echo{}
		for _, e := range echoes {
			if at := strings.Index(text, e.text); e.mask != secrets.MaskOff && at >= 0 && at < min(first, limit) {
				first, found = at, e
			}
		}
		out.WriteString(rest(text[:first]))
		if first == len(text) {
			return out.String()
		}
		out.WriteString(instead(found))
		text, limit = text[first+len(found.text):], limit-first-len(found.text)
	}
}

func maskedUpTo(text string, echoes []echo, limit int) string {
	return masked(text, echoes, limit, func(e echo) string { return e.masked }, func(rest string) string { return rest })
}

// fieldIsMasked allows a Huffman-coded value to have only the start of a mask: as much as fits.
func fieldIsMasked(got, sent string, echoes []echo, huffman bool) bool {
	if got == maskedUpTo(sent, echoes, math.MaxInt) {
		return true
	}
	if !huffman {
		return false
	}
	pattern := masked(sent, echoes, math.MaxInt, func(e echo) string {
		return regexp.QuoteMeta(e.masked[:len(e.masked)*5/8]) + "[A-Za-z0-9+/]*"
	}, regexp.QuoteMeta)
	return regexp.MustCompile("^"+pattern+"$").MatchString(got) && got == maskedUpTo(got, echoes, math.MaxInt)
}

func searched(a *answer, echoes []echo) int {
	switch {
	case slices.ContainsFunc(echoes, func(e echo) bool { return e.mask == secrets.MaskAll }):
		return math.MaxInt
	case a.status >= 400:
		return 65536
	}
	return 4096
}

// compare gives what is wrong with an answer that may have been cut short.
func (got *answer) compare(sent *answer, echoes []echo) error {
	if got.status < 200 {
		return nil
	}
	if got.status != sent.status || len(got.notes) != len(sent.notes) {
		return fmt.Errorf("its status is %d, with %d notes", got.status, len(got.notes))
	}
	for i, note := range append(got.notes, got.trailer) {
		if want := append(sent.notes, sent.trailer)[i]; (got.isWhole || note != "") && !fieldIsMasked(note, want, echoes, sent.huffman) {
			return fmt.Errorf("field %d is %q, of %q", i, note, want)
		}
	}
	want := ""
	if sent.hasBody() || sent.isWhole {
		want = maskedUpTo(sent.body, echoes, searched(sent, echoes))
	}
	// The start of a value may have come, if its end never does.
	if got.body != want && (got.isWhole || got.body != maskedUpTo(sent.body[:min(len(got.body), len(sent.body))], echoes, searched(sent, echoes)) && !strings.HasPrefix(want, got.body)) {
		return fmt.Errorf("its body differs %s", difference(got.body, want))
	}
	return nil
}

func (d dice) answer(echoes []echo, isHTTP2 bool) *answer {
	a := &answer{
		toHead: d.oneIn(10), status: pick(d, 200, 200, 200, 201, 204, 302, 304, 401, 401, 403, 500),
		isSized: d.oneIn(2), isJSON: d.oneIn(2), huffman: isHTTP2 && !d.oneIn(3),
	}
	for range d.IntN(3) {
		a.notes = append(a.notes, "<"+d.echoing(echoes, d.IntN(40))+">")
	}
	if d.oneIn(4) {
		a.trailer = "<" + d.echoing(echoes, d.IntN(40)) + ">"
	}
	if a.status != 204 && a.status != 304 {
		length := pick(d, d.IntN(100), d.IntN(300), d.IntN(300), d.IntN(2000), 4000+d.IntN(2000))
		if d.oneIn(40) {
			length = 16000 + d.IntN(60000)
		}
		a.body = d.echoing(echoes, length, 4096, 65536)
	}
	a.mayPause = a.hasBody() && a.status < 400 && !a.isSized
	return a
}

// ask writes a request for each answer. The first has all the credentials.
func ask(answers []*answer, credentials []string, isHTTP2 bool) []byte {
	var out bytes.Buffer
	framer := http2.NewFramer(&out, nil)
	if isHTTP2 {
		out.WriteString(http2.ClientPreface)
	}
	for i, a := range answers {
		method := map[bool]string{false: "GET", true: "HEAD"}[a.toHead]
		fields := [][2]string{{":method", method}, {":path", "/"}, {":authority", host}}
		lines := method + " / HTTP/1.1\r\nHost: " + host + "\r\n"
		for _, value := range credentials {
			fields = append(fields, [2]string{"authorization", value})
			lines += "Authorization: " + value + "\r\n"
		}
		credentials = nil
		if !isHTTP2 {
			out.WriteString(lines + "\r\n")
			continue
		}
		var block []byte
		for _, f := range fields {
			block = appendString(appendString(append(block, 0), f[0], false), f[1], false)
		}
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: uint32(2*i + 1), BlockFragment: block, EndStream: true, EndHeaders: true})
	}
	return out.Bytes()
}

// A session ticket with a lifetime, an age, no nonce, 200 bytes and no extension.
var ticket = slices.Concat([]byte{4, 0, 0, 213, 0, 0, 1, 0, 1, 2, 3, 4, 0, 0, 200}, bytes.Repeat([]byte{23}, 200), []byte{0, 0})

var settingsAck = []byte{0, 0, 0, byte(http2.FrameSettings), 1, 0, 0, 0, 0}

// serverPreface is nginx's.
func serverPreface() []byte {
	var out bytes.Buffer
	framer := http2.NewFramer(&out, nil)
	_ = framer.WriteSettings(http2.Setting{ID: 3, Val: 128}, http2.Setting{ID: 4, Val: 65536}, http2.Setting{ID: 5, Val: 1<<24 - 1})
	_ = framer.WriteWindowUpdate(0, 0x7fff0000)
	return out.Bytes()
}

// writeAnswers cuts the parts into records. It says whether other records have come between them.
func (d dice) writeAnswers(t testing.TB, server *session, parts [][]byte) (interrupted bool) {
	size, pads := d.pieces(len(slices.Concat(parts...))), d.oneIn(8)
	if d.oneIn(3) {
		size = func() int { return 16384 }
	}
	var pending []byte
	for i, part := range parts {
		pending = append(pending, part...)
		updates := server.is13 && len(server.keys) < 6 && d.oneIn(30)
		if !updates && i < len(parts)-1 && d.oneIn(2) {
			continue
		}
		for _, content := range d.cut(pending, size) {
			padding := 0
			if pads {
				padding = min(1+d.IntN(30), 16384-len(content))
			}
			server.write(typeData, content, padding)
		}
		if pending = nil; updates {
			server.updateKey(t, 0)
			interrupted = true
		}
	}
	return interrupted
}

type maskTally struct{ answers, masked, resets int }

func converseWithEchoes(t testing.TB, k *kernel, all []*secret, seed uint64, total *maskTally) {
	d := newDice(seed)
	var credentials []string
	var echoes []echo
	for _, i := range d.Perm(len(all))[:pick(d, 1, 1, 2, 3)] {
		value, its := d.credentials(all[i])
		credentials, echoes = append(credentials, value), append(echoes, its...)
	}
	isHTTP2, answers := d.oneIn(2), make([]*answer, 1+d.IntN(4))
	for i := range answers {
		answers[i] = d.answer(echoes, isHTTP2)
	}
	s := d.session(t, host)
	s.write(typeData, ask(answers, credentials, isHTTP2), 0)

	// What a server sends unasked may come before the request or after it.
	server := s.answering(t)
	for range pick(d, 0, 1, 2) {
		if s.is13 {
			server.write(typeHandshake, ticket, 0)
		}
	}
	parts, mixed, read := [][]byte(nil), false, readHTTP1
	if isHTTP2 {
		preface := d.cut(serverPreface(), d.cutter(100))
		for _, content := range preface {
			server.write(typeData, content, 0)
		}
		parts, mixed = d.writeHTTP2(answers)
		if len(preface) > 1 || d.oneIn(2) {
			parts = slices.Insert(parts, 0, settingsAck)
		}
		read = readHTTP2
	} else {
		parts = d.writeHTTP1(answers)
	}
	unasked := server.take()
	mixed = d.writeAnswers(t, server, parts) || mixed
	if d.oneIn(2) {
		server.write(typeAlert, []byte{1, 0}, 0)
	}

	l := k.open(t, d, s, server)
	early := pick(d, 0, len(unasked), d.IntN(len(unasked)+1))
	l.send(unasked[:early], false)
	l.request(s)
	if swaps := k.connection(t, l.flow).Swaps; int(swaps) != len(credentials) {
		t.Fatalf("%d of %d credentials were swapped; %s", swaps, len(credentials), l)
	}
	l.hadGap, l.podDropped = false, false
	rest := slices.Concat(unasked[early:], server.records)
	l.send(rest, true)
	l.checkNothingIsLeft()

	got, err := read(l.read(s), answers)
	if err != nil && !l.wasReset {
		t.Fatalf("the client refused answer %d: %v; %s", len(got), err, l)
	}
	for i, a := range got {
		// A body that ends with its connection seems whole, wherever that is.
		a.isWhole = a.isWhole && (!l.wasReset || isHTTP2 || i < len(answers)-1)
		if err := a.compare(answers[i], echoes); err != nil || !a.isWhole && !l.wasReset {
			t.Fatalf("answer %d, whole %v: %v; %s", i, a.isWhole, err, l)
		}
	}
	counts := k.counts(t)
	mayReset := mixed || l.wasSlow || l.hadGap && (l.podDropped || len(rest) > reshapedMax) ||
		slices.ContainsFunc(answers, func(a *answer) bool { return a.mayPause })
	if l.wasReset && (!mayReset || counts["unmaskable_echo"] == 0) || counts["response_unread"] > 0 {
		t.Fatalf("the client read %d of %d answers; %s", len(got), len(answers), l)
	}
	total.answers += len(got)
	total.masked += int(counts["masked"])
	if l.wasReset {
		total.resets++
	}
}

func TestClientReadsWhatThePolicyMasks(t *testing.T) {
	k := newKernel(t)
	var all []*secret
	var total maskTally
	failures := 0
	for seed := *firstSeed; seed < *firstSeed+*conversations && failures < 10; seed++ {
		if all == nil || seed%batch == 0 {
			all = drawMaskedSecrets(newDice(^(seed / batch)))
			k.bind(t, all)
		}
		if !attempt(t, seed, func(t testing.TB) { converseWithEchoes(t, k, all, seed, &total) }) {
			failures++
		}
	}
	t.Logf("%d conversations, %d answers, %d echoes masked, %d permitted resets", *conversations, total.answers, total.masked, total.resets)
	if uint64(total.resets) > *conversations/10 {
		t.Error("more than a tenth were reset")
	}
}
