package testnet

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// The first bytes of HPACK representations (RFC 7541, section 6).
const (
	NotIndexed   byte = 0x00
	NeverIndexed byte = 0x10
	Indexed      byte = 0x40 // a literal that enters the dynamic table
	NewestEntry  byte = 0x80 | 62
)

// Literal codes a header field with a literal name.
func Literal(kind byte, huffman bool, name, value string) []byte {
	field := []byte{kind}
	for _, text := range []string{name, value} {
		coded, flag := []byte(text), byte(0)
		if huffman {
			coded, flag = hpack.AppendHuffmanString(nil, text), 0x80
		}
		const prefixMax = 0x7f
		field = append(field, flag|byte(min(len(coded), prefixMax)))
		if len(coded) >= prefixMax {
			field = binary.AppendUvarint(field, uint64(len(coded)-prefixMax))
		}
		field = append(field, coded...)
	}
	return field
}

// PseudoHeaders codes the start of a GET of /, and leaves the dynamic table alone.
func PseudoHeaders(authority string) []byte {
	const get, https, root = 0x82, 0x87, 0x84
	return slices.Concat([]byte{get, https, root}, Literal(NotIndexed, false, ":authority", authority))
}

// HTTP2Conn is an HTTP/2 client for tests that choose each byte of a header block.
type HTTP2Conn struct {
	*Conn
	Bodies []byte // of all responses so far

	pending bytes.Buffer
	framer  *http2.Framer
	stream  uint32
}

// DialHTTP2 connects from the pod, and sends the connection preface.
func (p *Pod) DialHTTP2(t testing.TB, server *Server) *HTTP2Conn {
	t.Helper()
	c := &HTTP2Conn{stream: 1}
	c.Conn = p.DialTLS(t, server, func(config *tls.Config) { config.NextProtos = []string{"h2"} })
	c.framer = http2.NewFramer(&c.pending, c.Conn)
	c.framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	c.pending.WriteString(http2.ClientPreface)
	Must(t, errors.Join(c.framer.WriteSettings(), c.flush()))
	return c
}

func (c *HTTP2Conn) flush() error {
	_, err := c.pending.WriteTo(c.Conn)
	return err
}

// Exchange sends a request in one record, as a padded HEADERS frame and a CONTINUATION for each
// further fragment. It reads the response, and any status but 200 is an error.
func (c *HTTP2Conn) Exchange(padding uint8, fragments ...[]byte) error {
	err := c.framer.WriteHeaders(http2.HeadersFrameParam{
		StreamID: c.stream, BlockFragment: fragments[0], PadLength: padding,
		EndStream: true, EndHeaders: len(fragments) == 1,
	})
	for i := 1; i < len(fragments); i++ {
		err = errors.Join(err, c.framer.WriteContinuation(c.stream, i == len(fragments)-1, fragments[i]))
	}
	return c.finish(err)
}

// Queue writes a request, which leaves in the next one's record.
func (c *HTTP2Conn) Queue(t testing.TB, block []byte) {
	t.Helper()
	Must(t, c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: c.stream, BlockFragment: block, EndStream: true, EndHeaders: true}))
	c.stream += 2
}

// Post is Exchange for a request with a body, sent as a padded DATA frame for each part.
func (c *HTTP2Conn) Post(block []byte, padding uint8, parts ...string) error {
	err := c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: c.stream, BlockFragment: block, EndHeaders: true})
	for i, part := range parts {
		err = errors.Join(err, c.framer.WriteDataPadded(c.stream, i == len(parts)-1, []byte(part), make([]byte, padding)))
	}
	return c.finish(err)
}

// finish sends the frames of a request, unless writing them failed, and reads the response.
func (c *HTTP2Conn) finish(err error) error {
	c.stream += 2
	if err := errors.Join(err, c.flush()); err != nil {
		return err
	}
	for {
		frame, err := c.framer.ReadFrame()
		if err != nil {
			return err
		}
		ended := false
		switch frame := frame.(type) {
		case *http2.SettingsFrame:
			if !frame.IsAck() {
				err = errors.Join(c.framer.WriteSettingsAck(), c.flush())
			}
		case *http2.MetaHeadersFrame:
			if ended = frame.StreamEnded(); frame.PseudoValue("status") != "200" {
				err = fmt.Errorf("the server answered %s", frame.PseudoValue("status"))
			}
		case *http2.DataFrame:
			c.Bodies = append(c.Bodies, frame.Data()...)
			ended = frame.StreamEnded()
		case *http2.GoAwayFrame:
			err = fmt.Errorf("the server went away: %v", frame.ErrCode)
		case *http2.RSTStreamFrame:
			err = fmt.Errorf("the server reset the stream: %v", frame.ErrCode)
		}
		if ended || err != nil {
			return err
		}
	}
}
