package upgrade

import (
	"bufio"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"sync"
	"time"

	"getkloak.io/kloak/maps"
)

// The kinds of load, which are also the paths of their requests.
const (
	keepAlive = "/keep-alive"
	http2     = "/http2"
	fresh     = "/fresh"
	upload    = "/upload"
)

// So many names stay within a pod's share of virtual IPs.
const freshNames = maps.MaxWildcardHosts / 2

type client struct {
	host, placeholder string
	stop              context.Context
}

// runClient sends until its standard input ends, and then prints the digest of its upload. It tries
// nothing twice, and writes each failure to standard error.
func runClient(args []string) error {
	stop, cancel := context.WithCancel(context.Background())
	defer cancel()
	c := client{host: args[0], placeholder: args[1], stop: stop}
	uploaded := sha256.New()

	var load sync.WaitGroup
	load.Go(func() { c.repeat(&oneConnection{}, keepAlive, func(int) string { return c.host }) })
	load.Go(func() { c.repeat(transport(true), http2, func(int) string { return c.host }) })
	load.Go(func() {
		once := transport(false)
		once.DisableKeepAlives = true
		c.repeat(once, fresh, func(round int) string { return fmt.Sprintf("n%d.%s", round%freshNames, c.host) })
	})
	load.Go(func() {
		reused := &oneConnection{}
		c.post(reused, c.host, upload, io.TeeReader(endless{stop, rand.NewChaCha8([32]byte{})}, uploaded))
		c.post(reused, c.host, upload, nil)
	})
	_, err := io.Copy(io.Discard, os.Stdin)
	cancel()
	load.Wait()
	fmt.Printf("uploaded %x\n", uploaded.Sum(nil))
	return err
}

func transport(http2 bool) *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP1(!http2)
	protocols.SetHTTP2(http2)
	return &http.Transport{Protocols: &protocols, MaxConnsPerHost: 1}
}

// oneConnection speaks HTTP/1.1 and never dials twice. An http.Transport replaces a connection
// without a word, and on a busy machine even a sound one.
type oneConnection struct {
	conn    *tls.Conn
	replies *bufio.Reader
}

func (o *oneConnection) RoundTrip(request *http.Request) (_ *http.Response, err error) {
	if o.conn == nil {
		if o.conn, err = tls.Dial("tcp", request.Host+":443", nil); err != nil {
			return nil, err
		}
		o.replies = bufio.NewReader(o.conn)
	}
	if err := request.Write(o.conn); err != nil {
		return nil, err
	}
	return http.ReadResponse(o.replies, request)
}

func (c client) repeat(t http.RoundTripper, path string, host func(round int) string) {
	for round := 0; c.stop.Err() == nil; round++ {
		c.post(t, host(round), path, nil)
		time.Sleep(time.Millisecond)
	}
}

func (c client) post(t http.RoundTripper, host, path string, body io.Reader) {
	if err := c.roundTrip(t, "https://"+host+path, body); err != nil {
		fmt.Fprintln(os.Stderr, host+path, "failed:", err)
	}
}

// A POST, since net/http repeats a GET whose connection broke.
func (c client) roundTrip(t http.RoundTripper, url string, body io.Reader) error {
	request, err := http.NewRequest(http.MethodPost, url, body)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+c.placeholder)
	response, err := t.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("status %s", response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

// endless gives random bytes at a steady pace, until it is stopped.
type endless struct {
	stop   context.Context
	random io.Reader
}

func (e endless) Read(buffer []byte) (int, error) {
	select {
	case <-e.stop.Done():
		return 0, io.EOF
	case <-time.After(2 * time.Millisecond):
		return e.random.Read(buffer)
	}
}
