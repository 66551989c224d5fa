package model

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const tableSize = 4096

// An encoder codes fields in every way that HPACK has, and keeps the table as the server will.
type encoder struct {
	dice
	table []field // newest first
	// entered has the values that have ever entered it, and the placeholders that just have.
	entered phrase
}

var staticNames = map[string]int{":authority": 1, ":method": 2, ":path": 4, ":scheme": 6, "accept-encoding": 16, "authorization": 23, "cookie": 32, "user-agent": 58}

var staticFields = map[string]int{":method GET": 2, ":method POST": 3, ":path /": 4, ":path /index.html": 5, "accept-encoding gzip, deflate": 16}

func appendInteger(block []byte, first byte, bits uint, n int) []byte {
	full := 1<<bits - 1
	if n < full {
		return append(block, first|byte(n))
	}
	return binary.AppendUvarint(append(block, first|byte(full)), uint64(n-full))
}

func appendString(block []byte, text string, huffman bool) []byte {
	if huffman {
		return hpack.AppendHuffmanString(appendInteger(block, 0x80, 7, int(hpack.HuffmanEncodeLength(text))), text)
	}
	return append(appendInteger(block, 0, 7, len(text)), text...)
}

// encode adds a field, and gives its value as the server will have it.
func (e *encoder) encode(block []byte, f field) ([]byte, phrase) {
	if index := staticFields[f.name+" "+f.value.sent]; index != 0 && !e.oneIn(3) {
		return appendInteger(block, 0x80, 7, index), f.value
	}
	// An entry carries what was decided when it was made.
	same := slices.IndexFunc(e.table, func(entry field) bool { return entry.name == f.name && entry.value.sent == f.value.sent })
	if same >= 0 && !e.oneIn(4) {
		return appendInteger(block, 0x80, 7, 62+same), e.table[same].value
	}

	index := staticNames[f.name]
	if named := slices.IndexFunc(e.table, func(entry field) bool { return entry.name == f.name }); named >= 0 && e.oneIn(2) {
		index = 62 + named
	}
	if e.oneIn(4) {
		index = 0
	}
	first, bits := pick[byte](e.dice, 0x40, 0x40, 0x00, 0x10), uint(4)
	if first == 0x40 {
		bits = 6
	}
	block = appendInteger(block, first, bits, index)
	if index == 0 {
		block = appendString(block, f.name, e.oneIn(2))
	}
	huffman := !e.oneIn(3)
	if huffman && hpack.HuffmanEncodeLength(f.value.read) > hpack.HuffmanEncodeLength(f.value.sent) {
		f.value.read, f.value.needsHost, f.value.swapped = f.value.sent, false, 0
	}
	if first == 0x40 {
		e.insert(f)
	}
	return appendString(block, f.value.sent, huffman), f.value
}

func (e *encoder) insert(f field) {
	e.entered.add(phrase{named: f.value.named, swapped: f.value.swapped, withheld: f.value.withheld})
	e.table = slices.Insert(e.table, 0, f)
	size := 0
	for i, entry := range e.table {
		if size += 32 + len(entry.name) + len(entry.value.sent); size > tableSize {
			e.table = e.table[:i]
			return
		}
	}
}

func (w *writer) http2() *script {
	s := &script{understand: understandHTTP2}
	e := &encoder{dice: w.dice}
	out := bytes.NewBufferString(http2.ClientPreface)
	framer := http2.NewFramer(out, nil)
	_ = framer.WriteSettings()
	allAgree := true
	var earlier []field
	mustRetire := false

	for i := range w.requestCount() {
		r, stream := w.request(allAgree), uint32(2*i+1)
		if w.laterRules != nil && i == w.changeAt {
			s.mayRetire = cmp.Or(s.mayRetire, i)
		}
		refused, before := w.refusedByRules(), e.entered
		e.entered.named, e.entered.withheld = 0, 0
		allAgree = allAgree && r.hostAgrees
		fields := []field{{":method", literal(r.method)}, {":scheme", literal("https")}, {":authority", literal(r.host)}, {":path", r.path}}
		w.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
		for _, h := range r.headers {
			fields = append(fields, field{strings.ToLower(h.name), h.value})
		}

		var block []byte
		if w.oneIn(10) {
			block = appendInteger(block, 0x20, 5, tableSize)
		}
		var want strings.Builder
		var head phrase
		mayReset := r.body.altered
		add := func(f field, value phrase) {
			if f.name != "accept-encoding" || !w.searchesResponses() {
				fmt.Fprintf(&want, "%s: %s\n", f.name, value.read)
			}
			head.add(value)
			mayReset = mayReset || value.altered || value.needsHost && !r.hostAgrees
		}
		for _, f := range fields {
			var value phrase
			block, value = e.encode(block, f)
			add(f, value)
		}
		// Clients repeat their headers, which is what the table is for.
		for _, f := range earlier {
			if at := slices.Index(e.table, f); at >= 0 && w.oneIn(2) {
				block = appendInteger(block, 0x80, 7, 62+at)
				add(f, f.value)
			}
		}
		earlier = slices.DeleteFunc(fields[4:], func(f field) bool { return f.value.sent == override })

		w.writeFrames(framer, stream, block, []byte(r.body.sent))
		// A value cannot be taken out of the table, nor put into one of its entries.
		isDoomed, message := head.swapped&before.swapped&refused != 0, want.String()+r.body.read
		if isDoomed || mustRetire {
			message = never
		}
		s.add(bytes.Clone(out.Bytes()), message, mayReset || isDoomed || w.mayBeCaught(head))
		if e.entered.named&refused != 0 {
			s.mayRetire = cmp.Or(s.mayRetire, i+1)
		}
		mustRetire = mustRetire || e.entered.withheld != 0 && !w.line.isOverridden
		out.Reset()
	}
	return s
}

func (w *writer) writeFrames(framer *http2.Framer, stream uint32, block, body []byte) {
	fragments := w.cut(block, pick(w.dice, w.cutter(16000), func() int { return 16000 }))
	_ = framer.WriteHeaders(http2.HeadersFrameParam{
		StreamID: stream, BlockFragment: fragments[0], EndHeaders: len(fragments) == 1, EndStream: len(body) == 0,
		PadLength: pick[uint8](w.dice, 0, 0, 1, 200), Priority: http2.PriorityParam{Weight: pick[uint8](w.dice, 0, 9)},
	})
	for i, fragment := range fragments[1:] {
		_ = framer.WriteContinuation(stream, i == len(fragments)-2, fragment)
	}
	if len(body) > 0 && w.oneIn(3) {
		_ = framer.WriteWindowUpdate(0, 1000)
	}
	pieces := w.cut(body, w.cutter(16000))
	for i, piece := range pieces {
		_ = framer.WriteDataPadded(stream, i == len(pieces)-1, piece, pick(w.dice, nil, nil, nil, make([]byte, 5)))
	}
}

var errRetired = errors.New("a request has the stream 0")

// understandHTTP2 reads requests with x/net's framer and decoder.
func understandHTTP2(read []byte) (messages []string, _ error) {
	framer := http2.NewFramer(nil, bytes.NewReader(bytes.TrimPrefix(read, []byte(http2.ClientPreface))))
	framer.ReadMetaHeaders = hpack.NewDecoder(tableSize, nil)
	var message strings.Builder
	for len(read) > len(http2.ClientPreface) {
		frame, err := framer.ReadFrame()
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			break
		}
		if err != nil && strings.Contains(fmt.Sprint(framer.ErrorDetail()), "HEADERS frame with stream ID 0") {
			return messages, errRetired
		}
		if err != nil {
			return messages, fmt.Errorf("%w: %v", err, framer.ErrorDetail())
		}
		switch frame := frame.(type) {
		case *http2.MetaHeadersFrame:
			for _, f := range frame.Fields {
				if !isMeaningless(f) {
					fmt.Fprintf(&message, "%s: %s\n", f.Name, f.Value)
				}
			}
		case *http2.DataFrame:
			message.Write(frame.Data())
		default:
			continue
		}
		if frame.Header().Flags.Has(http2.FlagDataEndStream) {
			messages = append(messages, message.String())
			message.Reset()
		}
	}
	return messages, nil
}

// isMeaningless is true of the filler, and of a field that asks for no compression.
func isMeaningless(f hpack.HeaderField) bool {
	return f.Name == "accept-ranges" || f.Name == "accept-encoding" && (f.Value == "" || f.Value == "identity")
}
