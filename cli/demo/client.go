package demo

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"
)

const (
	clientArgument = "--as-demo-client"
	caVariable     = "DEMO_CA"
)

// Main returns at once, unless this process was started as the demo's client.
func Main() {
	if len(os.Args) < 2 || os.Args[1] != clientArgument {
		return
	}
	if err := callServers(); err != nil {
		fmt.Fprintln(os.Stderr, "demo client:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// callServers is an ordinary client, which knows nothing of Kloak and verifies certificates.
func callServers() error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(os.Getenv(caVariable)))
	// On a kept HTTP/2 connection the refused request would be reset, and no server would show it.
	client := http.Client{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, DisableKeepAlives: true},
		Timeout:   time.Minute,
	}
	seen := ClientView{ClientHeld: os.Getenv(variable)}
	for _, call := range calls {
		request, err := http.NewRequest(call.Method, "https://"+call.Host+call.Path, nil)
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+seen.ClientHeld)
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(response.Body)
		if err := errors.Join(err, response.Body.Close()); err != nil {
			return err
		}
		seen.ClientRead = append(seen.ClientRead, strings.TrimSpace(strings.TrimPrefix(string(body), echoStart)))
	}
	return json.NewEncoder(os.Stdout).Encode(seen)
}
