package model

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var notTab = regexp.MustCompile("[^\t]")

func (w *writer) http1() *script {
	s := &script{}
	// Whether "identity" or blanks are written depends on where the packets end.
	s.understand = func(read []byte) ([]string, error) {
		return s.split(bytes.ReplaceAll(read, []byte(acceptEncoding+": identity"), []byte(acceptEncoding+":         ")))
	}
	for range w.requestCount() {
		r := w.request(true)
		headers := slices.Insert(r.headers, pick(w.dice, 0, w.IntN(len(r.headers)+1)), field{"Host", literal(r.host)})
		body := r.body
		if r.method != "GET" {
			framing := field{"Content-Length", literal(fmt.Sprint(len(body.sent)))}
			if w.oneIn(2) {
				framing, body = field{"transfer-encoding", literal("chunked")}, w.chunks(body)
			}
			headers = slices.Insert(headers, w.IntN(len(headers)+1), framing)
		}

		p := literal(r.method + " ")
		p.add(r.path)
		p.add(literal(" HTTP/1.1\r\n"))
		// A swap before the Host header is a bet that the host will agree.
		betLost := false
		for _, h := range headers {
			if h.name == "Host" {
				betLost = p.tempted
			}
			p.add(literal(h.name + pick(w.dice, ": ", ": ", ":", ":\t ")))
			if h.name == acceptEncoding && w.searchesResponses() {
				h.value.read = notTab.ReplaceAllString(h.value.read, " ")
			}
			p.add(h.value)
			p.read += strings.Repeat(" ", len(h.value.sent)-len(h.value.read))
			p.add(literal("\r\n"))
		}
		p.add(literal("\r\n"))
		mayBeCaught := w.mayBeCaught(p)
		p.add(body)
		s.add([]byte(p.sent), p.read, p.altered || betLost || mayBeCaught)
	}
	return s
}

func (w *writer) chunks(body phrase) phrase {
	chunked := phrase{altered: body.altered}
	size := w.cutter(20000)
	for at := 0; at < len(body.sent); {
		n := min(size(), len(body.sent)-at)
		chunked.add(literal(fmt.Sprintf(pick(w.dice, "%x\r\n", "%X\r\n", "%04x;a=b\r\n"), n)))
		chunked.add(phrase{sent: body.sent[at:][:n], read: body.read[at:][:n]})
		chunked.add(literal("\r\n"))
		at += n
	}
	chunked.add(literal(pick(w.dice, "0\r\n\r\n", "0\r\nX-Sum: 1\r\n\r\n")))
	return chunked
}
