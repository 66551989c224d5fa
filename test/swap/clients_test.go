package swap_test

import (
	"net/http"
	"sync/atomic"
	"testing"

	"getkloak.io/kloak/test/clients"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func (s story) run(t *testing.T, client clients.Client, connections, rounds int) []testnet.Request {
	t.Helper()
	testnet.Output(t, client.Command(s.pod.Pod, clients.Job{
		URL: s.server.URL("/"), Authorization: "Bearer " + s.Placeholder, Connections: connections, Rounds: rounds,
	}))
	requests := s.wantSwapped(t, connections*rounds)
	want(t, "the HTTP version", requests[0].HTTP, client.HTTP)
	return requests
}

func TestFirstRequestAndReusedConnection(t *testing.T) {
	t.Run("nginx", func(t *testing.T) {
		eachCipher(t, func(t *testing.T, options testnet.ServerOptions) { runEveryClient(t, testnet.StartNginx, options) })
	})
	for name, version := range tlsVersions {
		parallel(t, "go/"+name, func(t *testing.T) { runEveryClient(t, testnet.StartGo, testnet.ServerOptions{TLS: version}) })
	}
}

func runEveryClient(t *testing.T, start startServer, options testnet.ServerOptions) {
	const rounds = 5
	s := bind(t, start(t, testnet.NewHost(t), options), dataplane.Spec{})
	for _, client := range clients.All {
		t.Run(client.Name, func(t *testing.T) {
			requests := s.run(t, client, 1, rounds)
			want(t, "the TLS version", requests[0].TLS, options.TLS)
			want(t, "reuse of a connection", connections(requests) < rounds, client.Reuses)
			if options.Cipher != "" {
				want(t, "the cipher", requests[0].Cipher, options.Cipher)
			}
		})
	}
}

func TestTwoHundredConcurrentConnections(t *testing.T) {
	const count = 200
	for name, start := range servers {
		for versionName, version := range tlsVersions {
			for _, client := range clients.All {
				parallel(t, name+"/"+versionName+"/"+client.Name, func(t *testing.T) {
					options := testnet.ServerOptions{TLS: version, Handler: answerWhenAllWait(count)}
					s := bind(t, start(t, testnet.NewHost(t), options), dataplane.Spec{})
					want(t, "the number of connections", connections(s.run(t, client, count, 1)), count)
				})
			}
		}
	}
}

func answerWhenAllWait(count int32) http.HandlerFunc {
	var waiting atomic.Int32
	all := make(chan struct{})
	return func(_ http.ResponseWriter, r *http.Request) {
		if waiting.Add(1) == count {
			close(all)
		}
		select {
		case <-all:
		case <-r.Context().Done():
		}
	}
}

func TestIPv6(t *testing.T) {
	t.Parallel()
	s := bind(t, testnet.StartNginx(t, testnet.NewHost(t, testnet.IPv6), testnet.ServerOptions{}), dataplane.Spec{})
	for _, client := range clients.All {
		t.Run(client.Name, func(t *testing.T) {
			want(t, "the client's address", s.run(t, client, 1, 2)[0].Client.Addr(), s.pod.IPv6)
		})
	}
}
