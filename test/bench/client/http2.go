//go:build bench

package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// keepAliveHTTP2 makes one request at a time on one connection.
func keepAliveHTTP2(j job) (step, error) {
	conn, err := j.dial("h2")
	if err != nil {
		return nil, err
	}
	// As an HTTP library would, it sends a request's frames in one record.
	out := bufio.NewWriter(conn)
	framer := http2.NewFramer(out, bufio.NewReaderSize(conn, smallBuffer))
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	_, err = io.WriteString(out, http2.ClientPreface)
	err = errors.Join(err, framer.WriteSettings(), framer.WriteWindowUpdate(0, 1<<30), out.Flush())

	type request struct {
		fields []hpack.HeaderField
		body   []byte
	}
	requests := make([]request, len(j.requests))
	for i, text := range j.requests {
		head, body, _ := bytes.Cut(text, []byte("\r\n\r\n"))
		requests[i] = request{fieldsOf(head), body}
	}
	var block bytes.Buffer
	encoder, next, stream := hpack.NewEncoder(&block), inTurn(requests), uint32(1)
	return func() (time.Time, error) {
		r := next()
		block.Reset()
		for _, field := range r.fields {
			if err := encoder.WriteField(field); err != nil {
				return time.Time{}, err
			}
		}
		err := framer.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndStream: len(r.body) == 0, EndHeaders: true})
		if err == nil && len(r.body) > 0 {
			err = framer.WriteData(stream, true, r.body)
		}
		if err = errors.Join(err, out.Flush()); err == nil {
			err = receiveHTTP2(framer)
		}
		stream += 2
		return time.Now(), err
	}, err
}

// fieldsOf keeps Authorization out of the dynamic table, as nghttp2 does, so that every request
// needs a swap. Go's own client would send it once, and an index from then on.
func fieldsOf(head []byte) []hpack.HeaderField {
	lines := strings.Split(strings.TrimSpace(string(head)), "\r\n")
	start := strings.Fields(lines[0])
	fields := []hpack.HeaderField{{Name: ":method", Value: start[0]}, {Name: ":scheme", Value: "https"}, {Name: ":path", Value: start[1]}}
	for _, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ": ")
		if name = strings.ToLower(name); name == "host" {
			name = ":authority"
		}
		fields = append(fields, hpack.HeaderField{Name: name, Value: value, Sensitive: name == "authorization"})
	}
	return fields
}

func receiveHTTP2(framer *http2.Framer) error {
	for {
		frame, err := framer.ReadFrame()
		if err != nil {
			return err
		}
		switch f := frame.(type) {
		case *http2.SettingsFrame:
			if !f.IsAck() {
				err = framer.WriteSettingsAck()
			}
		case *http2.MetaHeadersFrame:
			if status := f.PseudoValue("status"); status != "200" {
				err = fmt.Errorf("the server answered %s", status)
			}
		case *http2.DataFrame:
			if f.StreamEnded() {
				return nil
			}
		case *http2.RSTStreamFrame:
			// nginx ends a stream in this way when it has answered before it read the body.
			if f.ErrCode != http2.ErrCodeNo {
				err = fmt.Errorf("the server sent %v", f)
			}
		case *http2.GoAwayFrame:
			err = fmt.Errorf("the server sent %v", f)
		}
		if err != nil {
			return err
		}
	}
}
