package clients

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"getkloak.io/kloak/test/testnet"
)

const goReaderProgram = "go-reader"

func init() { testnet.Register(goReaderProgram, readWithGo) }

func readWithGo(args []string) error {
	version, authorization, urls := args[0], args[1], args[2:]
	var protocols http.Protocols
	protocols.SetHTTP1(version == "1")
	protocols.SetHTTP2(version == "2")
	transport := &http.Transport{Protocols: &protocols}
	for _, url := range urls {
		if err := Show(os.Stdout, transport, authorization, url); err != nil {
			return err
		}
	}
	return nil
}

// Show gets a URL, and prints the response as a [Reader] does.
func Show(out io.Writer, transport http.RoundTripper, authorization, url string) error {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", authorization)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	_, bodyErr := io.Copy(out, response.Body)
	_, err = fmt.Fprintf(out, "\n%d %s\n", response.StatusCode, response.Header.Get("X-Echo"))
	return errors.Join(bodyErr, err, response.Body.Close())
}
