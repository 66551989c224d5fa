package model

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// An answer is a response as the server means it, or as the client has read it.
type answer struct {
	toHead   bool
	status   int
	notes    []string // the values of its X-Note fields
	body     string
	trailer  string
	isWhole  bool
	isSized  bool // it has a Content-Length
	isJSON   bool
	huffman  bool
	mayPause bool // the kernel need not wait for the rest of its body
}

func (a *answer) hasBody() bool { return !a.toHead && a.status != 204 && a.status != 304 }

func (a *answer) fields(d dice) (fields [][2]string) {
	for _, note := range a.notes {
		fields = append(fields, [2]string{"X-Note", note})
	}
	add := func(name, value string) {
		fields = slices.Insert(fields, d.IntN(len(fields)+1), [2]string{name, value})
	}
	if a.isSized {
		add("Content-Length", strconv.Itoa(len(a.body)))
	}
	if a.isJSON {
		add("Content-Type", "application/problem+json")
	}
	return fields
}

func (d dice) writeHTTP1(answers []*answer) (parts [][]byte) {
	for i, a := range answers {
		var out bytes.Buffer
		if d.oneIn(10) {
			out.WriteString("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n")
		}
		fmt.Fprintf(&out, "HTTP/1.1 %d Whatever\r\n", a.status)
		for _, f := range a.fields(d) {
			fmt.Fprintf(&out, "%s:%s%s\r\n", pick(d, f[0], strings.ToLower(f[0])), pick(d, " ", " ", "", "\t"), f[1])
		}
		switch {
		case !a.hasBody():
			out.WriteString("\r\n")
			a.trailer = ""
		case a.isSized || i == len(answers)-1 && d.oneIn(4):
			out.WriteString("\r\n" + a.body)
			a.trailer = ""
		default:
			out.WriteString("Transfer-Encoding: chunked\r\n\r\n")
			for _, chunk := range d.cut([]byte(a.body), d.pieces(len(a.body))) {
				fmt.Fprintf(&out, "%x%s\r\n%s\r\n", len(chunk), pick(d, "", "", "", ";a=b"), chunk)
				if d.oneIn(4) {
					parts = append(parts, bytes.Clone(out.Bytes()))
					out.Reset()
				}
			}
			out.WriteString("0\r\n")
			if a.trailer != "" {
				fmt.Fprintf(&out, "X-Last: %s\r\n", a.trailer)
			}
			out.WriteString("\r\n")
		}
		parts = append(parts, out.Bytes())
	}
	return parts
}

// pieces is a cutter that does not make thousands of them.
func (d dice) pieces(total int) func() int {
	size := d.cutter(16000)
	return func() int { return min(16000, size()+total/100) }
}

func readHTTP1(read []byte, asked []*answer) (answers []*answer, _ error) {
	in := bufio.NewReaderSize(bytes.NewReader(read), 1<<15)
	for len(answers) < len(asked) {
		request := &http.Request{Method: http.MethodGet}
		if asked[len(answers)].toHead {
			request.Method = http.MethodHead
		}
		response, err := http.ReadResponse(in, request)
		if err != nil {
			return answers, err
		}
		if response.ProtoMajor != 1 || response.StatusCode < 100 {
			return answers, fmt.Errorf("%s %s is no status line of HTTP/1", response.Proto, response.Status)
		}
		// curl reads chunks there, and Go does not.
		if response.ProtoMinor == 0 && bytes.Contains(bytes.ToLower(read), []byte("chunked")) {
			return answers, errors.New("an answer of HTTP/1.0 may have chunks")
		}
		body, err := io.ReadAll(response.Body)
		if err := errors.Join(err, response.Body.Close()); response.StatusCode >= 200 {
			answers = append(answers, &answer{
				status: response.StatusCode, notes: response.Header.Values("X-Note"), body: string(body),
				trailer: response.Trailer.Get("X-Last"), isWhole: err == nil,
			})
		}
		if err != nil {
			return answers, err
		}
	}
	return answers, nil
}

// writeHTTP2 also says whether other frames may have come between those of a body.
func (d dice) writeHTTP2(answers []*answer) (parts [][]byte, mixed bool) {
	var out bytes.Buffer
	framer, e := http2.NewFramer(&out, nil), &tableWriter{dice: d}
	writeBlock := func(stream uint32, fields [][2]string, huffman, ends bool) {
		pieces := d.cut(e.block(fields, huffman), d.pieces(1000))
		_ = framer.WriteHeaders(http2.HeadersFrameParam{
			StreamID: stream, BlockFragment: pieces[0], EndStream: ends, EndHeaders: len(pieces) == 1, PadLength: pick[uint8](d, 0, 0, 3),
		})
		for i, piece := range pieces[1:] {
			_ = framer.WriteContinuation(stream, i == len(pieces)-2, piece)
		}
	}
	var queues [][]func()
	for i, a := range answers {
		stream, goesOn := uint32(2*i+1), a.hasBody() && a.body != ""
		if !goesOn {
			a.trailer = ""
		}
		queue := []func(){func() {
			if d.oneIn(10) {
				writeBlock(stream, [][2]string{{":status", "103"}}, false, false)
			}
			writeBlock(stream, append([][2]string{{":status", strconv.Itoa(a.status)}}, a.fields(d)...), a.huffman, !goesOn)
		}}
		if goesOn {
			pieces := d.cut([]byte(a.body), d.pieces(len(a.body)))
			if d.oneIn(4) {
				pieces = append(pieces, nil)
			}
			for n, piece := range pieces {
				queue = append(queue, func() {
					_ = framer.WriteDataPadded(stream, n == len(pieces)-1 && a.trailer == "", piece, pick(d, nil, nil, nil, make([]byte, 5)))
				})
			}
		}
		if a.trailer != "" {
			queue = append(queue, func() { writeBlock(stream, [][2]string{{"X-Last", a.trailer}}, a.huffman, true) })
		}
		queues = append(queues, queue)
	}
	for mixed = d.oneIn(3); len(queues) > 0; {
		i := 0
		if mixed {
			i = d.IntN(len(queues))
		}
		queues[i][0]()
		if queues[i] = queues[i][1:]; len(queues[i]) == 0 {
			queues = slices.Delete(queues, i, i+1)
		}
		if mixed && d.oneIn(8) {
			_ = framer.WritePing(false, [8]byte{})
		}
		if len(queues) == 0 || d.oneIn(4) {
			parts = append(parts, bytes.Clone(out.Bytes()))
			out.Reset()
		}
	}
	return parts, mixed
}

// A tableWriter is a server's HPACK encoder. Go's own would choose the coding of each string itself.
type tableWriter struct {
	dice
	table [][2]string // the newest first
}

var responseNames = map[string]int{":status": 8, "content-length": 28, "content-type": 31}

func (e *tableWriter) block(fields [][2]string, huffman bool) (block []byte) {
	for _, f := range fields {
		f[0] = strings.ToLower(f[0])
		key := [2]string{f[0], fmt.Sprint(huffman, f[1])}
		if age := slices.Index(e.table, key); age >= 0 {
			block = appendInteger(block, 0x80, 7, 62+age)
			continue
		}
		if f == [2]string{":status", "200"} || f == [2]string{":status", "500"} {
			block = append(block, map[string]byte{"200": 0x88, "500": 0x8e}[f[1]])
			continue
		}
		name := pick(e.dice, 0, responseNames[f[0]])
		if age := slices.IndexFunc(e.table, func(entry [2]string) bool { return entry[0] == f[0] }); age >= 0 && e.oneIn(2) {
			name = 62 + age
		}
		if e.oneIn(2) {
			block, e.table = appendInteger(block, 0x40, 6, name), slices.Insert(e.table, 0, key)
		} else {
			block = appendInteger(block, pick[byte](e.dice, 0, 0x10), 4, name)
		}
		if name == 0 {
			block = appendString(block, f[0], e.oneIn(2))
		}
		block = appendString(block, f[1], huffman)
	}
	return block
}

func readHTTP2(read []byte, asked []*answer) (answers []*answer, _ error) {
	for range asked {
		answers = append(answers, &answer{})
	}
	framer := http2.NewFramer(nil, bytes.NewReader(read))
	framer.ReadMetaHeaders = hpack.NewDecoder(1<<20, nil)
	for {
		frame, err := framer.ReadFrame()
		if errors.Is(err, io.EOF) {
			return answers, nil
		} else if err != nil {
			return answers, err
		}
		stream := int(frame.Header().StreamID)
		if stream == 0 {
			continue
		}
		if stream%2 == 0 || stream/2 >= len(answers) || answers[stream/2].isWhole {
			return answers, fmt.Errorf("a frame of stream %d, which is not open", stream)
		}
		a := answers[stream/2]
		switch f := frame.(type) {
		case *http2.RSTStreamFrame:
			return answers, fmt.Errorf("stream %d is reset", stream)
		case *http2.PushPromiseFrame: // which the framer does not decode
			framer.ReadMetaHeaders.SetEmitFunc(func(hpack.HeaderField) {})
			if _, err := framer.ReadMetaHeaders.DecodeFull(f.HeaderBlockFragment()); err != nil || !f.HeadersEnded() {
				return answers, fmt.Errorf("stream %d has a promise that is not whole: %w", stream, err)
			}
		case *http2.DataFrame:
			if a.status < 200 {
				return answers, fmt.Errorf("stream %d has data before its head", stream)
			}
			a.body, a.isWhole = a.body+string(f.Data()), f.StreamEnded()
		case *http2.MetaHeadersFrame:
			if a.status >= 200 && (!f.StreamEnded() || f.PseudoValue("status") != "") {
				return answers, fmt.Errorf("stream %d has a second head", stream)
			}
			a.isWhole = f.StreamEnded()
			for _, field := range f.Fields {
				switch field.Name {
				case ":status":
					a.status, _ = strconv.Atoi(field.Value)
				case "x-note":
					a.notes = append(a.notes, field.Value)
				case "x-last":
					a.trailer = field.Value
				}
			}
		}
	}
}
