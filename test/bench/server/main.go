//go:build bench

// Server takes and gives the benchmark's large bodies. It answers 403 unless a request carries
// $VALUE: in its Authorization header, and for /v1/checked at the end of its body too.
//
//	server ADDRESS CERTIFICATE KEY CIPHER
package main

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"os"
	"slices"
	"strconv"
)

var (
	value = os.Getenv("VALUE")
	// One is enough: requests come one at a time, and what a download holds does not matter.
	buffer = make([]byte, 256<<10)
)

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: server ADDRESS CERTIFICATE KEY CIPHER")
	}
	// Go lets a server choose its cipher only in TLS 1.2.
	config := &tls.Config{}
	for _, suite := range tls.CipherSuites() {
		if suite.Name == os.Args[4] && slices.Contains(suite.SupportedVersions, tls.VersionTLS12) {
			config.CipherSuites, config.MaxVersion = []uint16{suite.ID}, tls.VersionTLS12
		}
	}
	server := &http.Server{Addr: os.Args[1], TLSConfig: config, Handler: http.HandlerFunc(answer), Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	log.Fatal(server.ListenAndServeTLS(os.Args[2], os.Args[3]))
}

func answer(w http.ResponseWriter, r *http.Request) {
	end, err := bodyEnd(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if r.Header.Get("Authorization") != "Bearer "+value || r.URL.Path == "/v1/checked" && end != value {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	size, _ := strconv.Atoi(r.URL.Query().Get("size"))
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(size))
	for ; size > 0 && err == nil; size -= len(buffer) {
		_, err = w.Write(buffer[:min(size, len(buffer))])
	}
}

// bodyEnd reads the whole body, and returns as many of its last bytes as the value has.
func bodyEnd(r *http.Request) (string, error) {
	for left := int(r.ContentLength) - len(value); left > 0; left -= len(buffer) {
		if _, err := io.ReadFull(r.Body, buffer[:min(left, len(buffer))]); err != nil {
			return "", err
		}
	}
	end, err := io.ReadAll(r.Body)
	return string(end), err
}
