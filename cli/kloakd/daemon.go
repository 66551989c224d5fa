package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/urfave/cli/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	kloak "getkloak.io/kloak/cli"
	"getkloak.io/kloak/kube/annotations"
)

// daemon is what the agent and the controller both need around their work.
type daemon struct {
	log      *slog.Logger
	config   *rest.Config
	client   kubernetes.Interface
	registry *prometheus.Registry
	recorder record.EventRecorder
	defaults annotations.Defaults

	events         record.EventBroadcaster
	healthAddress  string
	metricsAddress string
}

// newDaemon reads daemonFlags. Events name the component and the host as their source.
func newDaemon(c *cli.Context, component, host string) (*daemon, error) {
	d := &daemon{
		registry:       prometheus.NewRegistry(),
		defaults:       annotations.Defaults{Hosts: c.String("default-hosts"), In: c.String("default-in")},
		healthAddress:  c.String("health-probe-bind-address"),
		metricsAddress: c.String("metrics-bind-address"),
	}
	err := errors.Join(refuseArguments(c), d.defaults.Check())
	if err != nil {
		return nil, err
	}
	if d.log, err = newLogger(c); err != nil {
		return nil, err
	}
	if d.config, err = apiConfig(c, component); err != nil {
		return nil, err
	}
	if d.client, err = kubernetes.NewForConfig(d.config); err != nil {
		return nil, err
	}

	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name:        "kloak_build_info",
		Help:        "Always 1. The labels say what is running.",
		ConstLabels: prometheus.Labels{"component": component, "version": kloak.Version},
	})
	build.Set(1)
	d.registry.MustRegister(build, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	d.events = record.NewBroadcaster()
	d.recorder = d.events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: component, Host: host})
	d.log.Info("starting", "component", component, "version", kloak.Version)
	return d, nil
}

// run serves health and metrics and sends events while work runs. /readyz shows ready's error.
func (d *daemon) run(ctx context.Context, ready func() error, work func(context.Context) error) error {
	d.events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: d.client.CoreV1().Events("")})
	defer d.events.Shutdown()

	stop, err := serveStatus(d.healthAddress, d.metricsAddress, ready, d.registry)
	if err != nil {
		return err
	}
	defer stop()

	if err := work(ctx); err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
		return err
	}
	return nil
}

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
