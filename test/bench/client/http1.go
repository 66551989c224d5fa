//go:build bench

package main

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net/http/httputil"
	"os"
	"strconv"
	"time"
)

const (
	smallBuffer = 16 << 10
	bulkBuffer  = 256 << 10
	chunked     = -1 // in place of a size
)

type http1Conn struct {
	*tls.Conn
	in *bufio.Reader
}

func (j job) dialHTTP1(buffer int) (http1Conn, error) {
	conn, err := j.dial("http/1.1")
	return http1Conn{conn, bufio.NewReaderSize(conn, buffer)}, err
}

// receiveHead reads the head of a response, and returns the size of its body.
func (c http1Conn) receiveHead() (size int, err error) {
	line, err := c.in.ReadSlice('\n')
	if err == nil && !bytes.HasPrefix(line, []byte("HTTP/1.1 200 ")) {
		return 0, fmt.Errorf("the server answered %s", bytes.TrimSpace(line))
	}
	for size = chunked; err == nil && len(line) > len("\r\n"); {
		line, err = c.in.ReadSlice('\n')
		if name, value, _ := bytes.Cut(line, []byte(":")); bytes.EqualFold(name, []byte("Content-Length")) {
			size, err = strconv.Atoi(string(bytes.TrimSpace(value)))
		}
	}
	return size, err
}

func (c http1Conn) receive() (int, error) {
	size, err := c.receiveHead()
	if err != nil {
		return 0, err
	}
	if size != chunked {
		return c.in.Discard(size)
	}
	body, err := io.Copy(io.Discard, httputil.NewChunkedReader(c.in))
	if err == nil {
		_, err = c.in.Discard(len("\r\n"))
	}
	return int(body), err
}

// keepAlive sends a request on each of SIZE connections, then reads their responses.
func keepAlive(j job) (_ step, err error) {
	conns := make([]http1Conn, j.size)
	for i := range conns {
		if conns[i], err = j.dialHTTP1(smallBuffer); err != nil {
			return nil, err
		}
	}
	next := inTurn(j.requests)
	return func() (time.Time, error) { return exchange(next, conns...) }, nil
}

func exchange(next func() []byte, conns ...http1Conn) (time.Time, error) {
	for _, c := range conns {
		if _, err := c.Write(next()); err != nil {
			return time.Time{}, err
		}
	}
	for _, c := range conns {
		if _, err := c.receive(); err != nil {
			return time.Time{}, err
		}
	}
	return time.Now(), nil
}

// connect looks the host up, shakes hands in full and makes one request.
func connect(j job) (step, error) {
	next := inTurn(j.requests)
	return func() (time.Time, error) {
		c, err := j.dialHTTP1(smallBuffer)
		if err != nil {
			return time.Time{}, err
		}
		defer c.Close()
		return exchange(next, c)
	}, nil
}

// upload sends bodies of SIZE bytes. They are base64, so a scan meets letters as in a placeholder.
func upload(j job) (step, error) {
	c, err := j.dialHTTP1(smallBuffer)
	random := make([]byte, bulkBuffer/4*3)
	rand.Read(random)
	text, end := base64.StdEncoding.AppendEncode(nil, random), []byte(os.Getenv("BODY_END"))
	return func() (time.Time, error) {
		_, err := c.Write(j.requests[0])
		for left := j.size - len(end); left > 0 && err == nil; left -= len(text) {
			_, err = c.Write(text[:min(left, len(text))])
		}
		if err == nil {
			_, err = c.Write(end)
		}
		if err == nil {
			_, err = c.receive()
		}
		return time.Now(), err
	}, err
}

// download reads bodies of SIZE bytes.
func download(j job) (step, error) {
	c, err := j.dialHTTP1(bulkBuffer)
	return func() (time.Time, error) {
		if _, err := c.Write(j.requests[0]); err != nil {
			return time.Time{}, err
		}
		size, err := c.receive()
		if err == nil && size != j.size {
			err = fmt.Errorf("the body has %d bytes, not %d", size, j.size)
		}
		return time.Now(), err
	}, err
}

// emptyWrite calls the library's write function SIZE times, with nothing to send.
func emptyWrite(j job) (step, error) {
	conn, err := j.dial("http/1.1")
	return func() (_ time.Time, err error) {
		for i := 0; i < j.size && err == nil; i++ {
			_, err = conn.Write(nil)
		}
		return time.Now(), err
	}, err
}
