// A client for every Go toolchain that is tested: client URL [AUTHORIZATION]
package main

import (
	"crypto/x509"
	"io"
	"io/ioutil"
	"log"
	"net/http"
	"os"
)

// trust does what toolchains before 1.9 do not do by themselves.
func trust(path string) {
	roots, err := ioutil.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	transport := http.DefaultTransport.(*http.Transport)
	transport.CloseIdleConnections() // which sets up HTTP/2, and so the configuration
	transport.TLSClientConfig.RootCAs = x509.NewCertPool()
	transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(roots)
}

func main() {
	trust(os.Getenv("SSL_CERT_FILE"))
	request, err := http.NewRequest("GET", os.Args[1], nil)
	if err != nil {
		log.Fatal(err)
	}
	if len(os.Args) > 2 {
		request.Header.Set("Authorization", os.Args[2])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := io.Copy(os.Stdout, response.Body); err != nil {
		log.Fatal(err)
	}
}
