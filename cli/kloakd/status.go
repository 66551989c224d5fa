package main

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// serveStatus listens on each address that is not empty. The two may be the same.
func serveStatus(healthAddress, metricsAddress string, ready func() error, metrics prometheus.Gatherer) (stop func(), err error) {
	muxes := map[string]*http.ServeMux{healthAddress: http.NewServeMux(), metricsAddress: http.NewServeMux()}
	muxes[metricsAddress].Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	muxes[healthAddress].Handle("GET /healthz", probe(func() error { return nil }))
	muxes[healthAddress].Handle("GET /readyz", probe(ready))
	delete(muxes, "")

	var servers []*http.Server
	stop = func() {
		for _, server := range servers {
			_ = server.Close()
		}
	}
	for address, mux := range muxes {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			stop()
			return nil, fmt.Errorf("serving health and metrics (see --health-probe-bind-address and --metrics-bind-address): %w", err)
		}
		server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
		servers = append(servers, server)
		// Should it stop early, the liveness probe says so.
		go func() { _ = server.Serve(listener) }()
	}
	return stop, nil
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}
