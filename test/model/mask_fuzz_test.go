package model

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"
)

// These targets answer as no server would. Whatever Go's own parsers make of an answer, the client
// must read the same with the value masked.

var fuzzedEchoes = []echo{{text: fuzzed.value, masked: fuzzed.placeholder}}

// answered gives a connection on which the requests have been swapped, and its server's side.
func (k *kernel) answered(t testing.TB, d dice, s *session, asked []*answer, isHTTP2 bool, write func(server *session)) (*downlink, *session) {
	server := s.answering(t)
	write(server)
	s.write(typeData, ask(asked, []string{"Bearer " + fuzzed.placeholder}, isHTTP2), 0)
	l := k.open(t, d, s, server)
	l.calm = true
	l.request(s)
	return l, server
}

func fuzzAnswers(t *testing.T, k *kernel, seed uint64, text []byte, isHTTP2 bool, read func([]byte, []*answer) ([]*answer, error)) {
	d := newDice(seed)
	s, asked := d.session(t, host), []*answer{{}, {toHead: true}, {}, {}}
	l, server := k.answered(t, d, s, asked, isHTTP2, func(server *session) {
		for _, content := range d.cut(text, d.pieces(len(text))) {
			server.write(typeData, content, 0)
		}
	})
	l.send(server.records, true)
	plain := l.read(s)
	if !l.wasReset && len(plain) != len(text) || l.wasReset && k.counts(t)["unmaskable_echo"] == 0 {
		t.Fatalf("the client has %d of %d bytes; %s", len(plain), len(text), l)
	}
	sent, _ := read(text, asked)
	got, _ := read(plain, asked)
	for i, a := range sent {
		if !a.isWhole || a.status < 200 || l.wasReset && i >= len(got) {
			continue
		}
		if i >= len(got) || !got[i].isWhole && !l.wasReset {
			t.Fatalf("answer %d is lost; %s", i, l)
		}
		a.huffman, got[i].isWhole = isHTTP2, got[i].isWhole && !l.wasReset
		if err := got[i].compare(a, fuzzedEchoes); err != nil {
			t.Fatalf("answer %d: %v; %s", i, err, l)
		}
	}
}

func fuzzedAnswers(d dice, huffman bool) (answers []*answer) {
	for i, status := range []int{401, 200, 200, 304} {
		answers = append(answers, &answer{
			toHead: i == 1, status: status, notes: []string{"<" + fuzzed.value + ">"}, body: "bad key " + fuzzed.value + ".",
			trailer: fuzzed.value, isSized: d.oneIn(2), isJSON: d.oneIn(2), huffman: huffman,
		})
	}
	return answers
}

func FuzzHTTP1Answers(f *testing.F) {
	for seed := range uint64(12) {
		d := newDice(seed)
		f.Add(seed, slices.Concat(d.writeHTTP1(fuzzedAnswers(d, false))...))
	}
	chunks := fmt.Sprintf("9\r\n%s\r\nb\r\n%s\r\n0\r\n\r\n", fuzzed.value[:9], fuzzed.value[9:])
	for seed, head := range []string{
		"HTTP/1.1 500\nTransfer-Encoding: Chunked\n\n",
		"HTTP/1.1   500 A\r\nTransfer-Encoding: chunked\r\n\r\n",
		"HTTP/1.1 500 A\r\nContent-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n",
		"HTTP/1.1 500 A\r\nX-Note: a\r\n Content-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n",
		"HTTP/1.0 500 A\r\nTransfer-Encoding: chunked\r\n\r\n" + fuzzed.value,
		"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 4200\r\n\r\n" + strings.Repeat(fuzzed.value+" ", 200),
	} {
		f.Add(uint64(seed), []byte(head+chunks))
	}
	f.Add(uint64(0), []byte("HTTP/1.1 500 A\r\nTransfer-Encoding: chunked\r\n\r\n1  \r\n.\r\n1;a=\"\t\"\r\n.\r\n"+chunks))
	k := fuzzKernel(f)
	f.Fuzz(func(t *testing.T, seed uint64, text []byte) { fuzzAnswers(t, k, seed, text, false, readHTTP1) })
}

func FuzzHTTP2Answers(f *testing.F) {
	for seed := range uint64(12) {
		d := newDice(seed)
		parts, _ := d.writeHTTP2(fuzzedAnswers(d, seed%2 == 0))
		f.Add(seed, slices.Concat(parts...))
	}
	var pushed bytes.Buffer
	framer, e := http2.NewFramer(&pushed, nil), &tableWriter{dice: newDice(0)}
	_ = framer.WritePushPromise(http2.PushPromiseParam{StreamID: 1, PromiseID: 2, BlockFragment: []byte{0x82}, EndHeaders: true, PadLength: 2})
	block := append([]byte{0x20}, e.block([][2]string{{":status", "401"}, {"x-note", fuzzed.value}}, true)...)
	_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block, EndHeaders: true, EndStream: true})
	f.Add(uint64(0), pushed.Bytes())
	k := fuzzKernel(f)
	f.Fuzz(func(t *testing.T, seed uint64, text []byte) {
		fuzzAnswers(t, k, seed, slices.Concat(settingsAck, text), true, readHTTP2)
	})
}
