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
	framer := http2.NewFramer(conn, bufio.NewReader(conn))
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	_, err = io.WriteString(conn, http2.ClientPreface)
	err = errors.Join(err, framer.WriteSettings(), framer.WriteWindowUpdate(0, 1<<30))

	var block bytes.Buffer
	encoder, fields, stream := hpack.NewEncoder(&block), fieldsOf(j.request), uint32(1)
	return func() (time.Time, error) {
		if j.id != nil {
			j.vary()
			fields[pathField].Value = string(bytes.SplitN(j.request, []byte(" "), 3)[1])
		}
		block.Reset()
		for _, field := range fields {
			if err := encoder.WriteField(field); err != nil {
				return time.Time{}, err
			}
		}
		err := framer.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true})
		if err == nil {
			err = receiveHTTP2(framer)
		}
		stream += 2
		return time.Now(), err
	}, err
}

const pathField = 2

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
		case *http2.GoAwayFrame, *http2.RSTStreamFrame:
			err = fmt.Errorf("the server sent %v", f)
		}
		if err != nil {
			return err
		}
	}
}
