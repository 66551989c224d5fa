//go:build bench

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const bulkBuffer = 256 << 10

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
	for err == nil && len(line) > len("\r\n") {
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
	return c.in.Discard(size)
}

// keepAlive sends a request on each of SIZE connections, then reads their responses.
func keepAlive(j job) (_ step, err error) {
	conns := make([]http1Conn, j.size)
	for i := range conns {
		if conns[i], err = j.dialHTTP1(4096); err != nil {
			return nil, err
		}
	}
	return func() (time.Time, error) {
		j.vary()
		return j.exchange(conns...)
	}, nil
}

func (j job) exchange(conns ...http1Conn) (time.Time, error) {
	for _, c := range conns {
		if _, err := c.Write(j.request); err != nil {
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
	return func() (time.Time, error) {
		c, err := j.dialHTTP1(4096)
		if err != nil {
			return time.Time{}, err
		}
		defer c.Close()
		return j.exchange(c)
	}, nil
}

// upload sends bodies of SIZE bytes. They are base64, so a scan meets letters as in a placeholder.
func upload(j job) (step, error) {
	c, err := j.dialHTTP1(4096)
	random := make([]byte, bulkBuffer/4*3)
	rand.Read(random)
	text, end, part := base64.StdEncoding.AppendEncode(nil, random), []byte(os.Getenv("BODY_END")), 0
	return func() (_ time.Time, err error) {
		left := j.size / j.parts
		if part == 0 {
			_, err = c.Write(j.request)
		}
		if part = (part + 1) % j.parts; part == 0 {
			left -= len(end)
		}
		for ; left > 0 && err == nil; left -= len(text) {
			_, err = c.Write(text[:min(left, len(text))])
		}
		if part == 0 && err == nil {
			_, err = c.Write(end)
		}
		if part == 0 && err == nil {
			_, err = c.receive()
		}
		if err == nil {
			err = c.drain()
		}
		return time.Now(), err
	}, err
}

// drain waits until all that was written is acknowledged, so that none is sent in another's turn.
func (c http1Conn) drain() error {
	socket, err := c.NetConn().(*net.TCPConn).SyscallConn()
	if err != nil {
		return err
	}
	failure := socket.Control(func(fd uintptr) {
		for unsent := 1; unsent > 0 && err == nil; _ = unix.Nanosleep(&unix.Timespec{Nsec: 20_000}, nil) {
			unsent, err = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
		}
	})
	return cmp.Or(failure, err)
}

// download reads bodies of SIZE bytes.
func download(j job) (step, error) {
	c, err := j.dialHTTP1(bulkBuffer)
	part := 0
	return func() (time.Time, error) {
		if part == 0 {
			if _, err := c.Write(j.request); err != nil {
				return time.Time{}, err
			}
			if size, err := c.receiveHead(); err != nil || size != j.size {
				return time.Time{}, cmp.Or(err, fmt.Errorf("the body has %d bytes, not %d", size, j.size))
			}
		}
		part = (part + 1) % j.parts
		_, err := c.in.Discard(j.size / j.parts)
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
