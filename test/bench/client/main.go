//go:build bench

// Client is the benchmark's Go client. It is lean, so that its own time hides no difference.
//
//	client WORK HOST PORT CIPHER SIZE
//
// $REQUESTS names a file of HTTP/1.1 requests with NUL between them, which it takes in turn. Variables
// in them are expanded. $BODY_END holds the last bytes of an upload. For each count on standard input
// it does the work so many times, and prints a line of the durations in nanoseconds. It exits at any
// status but 200. testdata/client.c does the same with OpenSSL.
package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"strconv"
	"time"
)

// step does the work once, and returns when the part that counts had ended.
type step func() (time.Time, error)

type job struct {
	address, cipher string
	requests        [][]byte
	size            int
}

var works = map[string]func(job) (step, error){
	"h1": keepAlive, "h2": keepAliveHTTP2, "connect": connect,
	"upload": upload, "download": download, "empty-write": emptyWrite, "shell": shell,
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 6 || works[os.Args[1]] == nil {
		log.Fatal("usage: client WORK HOST PORT CIPHER SIZE")
	}
	size, sizeErr := strconv.Atoi(os.Args[5])
	text, readErr := os.ReadFile(os.Getenv("REQUESTS"))
	requests := bytes.Split([]byte(os.ExpandEnv(string(text))), []byte{0})
	if err := errors.Join(sizeErr, readErr); err != nil {
		log.Fatal(err)
	}
	next, err := works[os.Args[1]](job{net.JoinHostPort(os.Args[2], os.Args[3]), os.Args[4], requests, size})
	if err == nil {
		err = serve(next)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(next step) error {
	var line []byte
	for counts := bufio.NewScanner(os.Stdin); counts.Scan(); line = line[:0] {
		count, err := strconv.Atoi(counts.Text())
		if err != nil {
			return err
		}
		for range count {
			start := time.Now()
			end, err := next()
			if err != nil {
				return err
			}
			line = append(strconv.AppendInt(line, int64(end.Sub(start)), 10), ' ')
		}
		if _, err := os.Stdout.Write(append(line, '\n')); err != nil {
			return err
		}
	}
	return nil
}

// inTurn gives the next item at each call.
func inTurn[T any](items []T) func() T {
	turn := -1
	return func() T {
		turn++
		return items[turn%len(items)]
	}
}

func (j job) dial(protocol string) (*tls.Conn, error) {
	conn, err := tls.Dial("tcp", j.address, &tls.Config{NextProtos: []string{protocol}})
	if err != nil {
		return nil, err
	}
	if got := tls.CipherSuiteName(conn.ConnectionState().CipherSuite); got != j.cipher {
		return nil, fmt.Errorf("%s chose %s, not %s", j.address, got, j.cipher)
	}
	return conn, nil
}
