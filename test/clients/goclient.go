package clients

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"

	"getkloak.io/kloak/test/testnet"
)

const goProgram = "go-client"

func init() { testnet.Register(goProgram, runGo) }

func runGo(args []string) error {
	version, url, authorization := args[0], args[1], args[2]
	connections, connectionsErr := strconv.Atoi(args[3])
	rounds, roundsErr := strconv.Atoi(args[4])
	if err := errors.Join(connectionsErr, roundsErr); err != nil {
		return err
	}
	var protocols http.Protocols
	protocols.SetHTTP1(version == "1")
	protocols.SetHTTP2(version == "2")
	var running sync.WaitGroup
	errs := make([]error, connections)
	for i := range errs {
		running.Go(func() {
			client := &http.Client{Transport: &http.Transport{Protocols: &protocols, Proxy: http.ProxyFromEnvironment}}
			for round := 0; round < rounds && errs[i] == nil; round++ {
				errs[i] = get(client, url, authorization)
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

func get(client *http.Client, url, authorization string) error {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", authorization)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s", url, response.Status)
	}
	return errors.Join(err, response.Body.Close())
}
