//go:build bench

// Client is the benchmark's Go client. It is lean, so that its own time hides no difference.
//
//	client WORK HOST PORT CIPHER SIZE
//
// $REQUEST holds the head of an HTTP/1.1 request, $BODY_END the last bytes of an upload, and
// $BODY_PARTS the number of steps that a large body takes. For each count on standard input it does
// the work so many times, and prints a line of the durations in nanoseconds. It exits at any status
// but 200. testdata/client.c does the same with OpenSSL. In this client's keep-alive requests, a run
// of # becomes another id each time.
package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"time"
)

// step does the work once, and returns when the part that counts had ended.
type step func() (time.Time, error)

type job struct {
	address, cipher string
	request         []byte
	size, parts     int
	id              []byte // a part of the request
}

var works = map[string]func(job) (step, error){
	"h1": keepAlive, "h2": keepAliveHTTP2, "connect": connect,
	"upload": upload, "download": download, "empty-write": emptyWrite,
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 6 || works[os.Args[1]] == nil {
		log.Fatal("usage: client WORK HOST PORT CIPHER SIZE")
	}
	size, sizeErr := strconv.Atoi(os.Args[5])
	parts, partsErr := strconv.Atoi(os.Getenv("BODY_PARTS"))
	if err := errors.Join(sizeErr, partsErr); err != nil {
		log.Fatal(err)
	}
	j := job{address: net.JoinHostPort(os.Args[2], os.Args[3]), cipher: os.Args[4], request: []byte(os.Getenv("REQUEST")), size: size, parts: parts}
	if at := bytes.IndexByte(j.request, '#'); at >= 0 {
		j.id = j.request[at : bytes.LastIndexByte(j.request, '#')+1]
	}
	next, err := works[os.Args[1]](j)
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

// vary writes random letters and digits where the request had #.
func (j job) vary() {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	for i := range j.id {
		j.id[i] = alphabet[rand.IntN(len(alphabet))]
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
