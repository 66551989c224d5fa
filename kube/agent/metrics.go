package agent

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/maps"
)

// metrics have no label that a pod, Secret or host name could fill, so their number is fixed.
type metrics struct {
	pods                                             *prometheus.GaugeVec
	secrets, dnsServers, lastSync, nriConnected, fed prometheus.Gauge
	notSwapped                                       prometheus.Gauge
	endedNotSwapped                                  prometheus.Counter
	syncs                                            *prometheus.CounterVec
	syncTime                                         prometheus.Histogram
	prepared                                         *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer, state func() *maps.State) *metrics {
	registry.MustRegister(kernelCollector(state))
	factory := promauto.With(registry)
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	buckets := []float64{.001, .0025, .005, .01, .02, .05, .1, .25, .5, 1, 1.5, 5}
	m := &metrics{
		pods: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "kloak_agent_pods", Help: "Enabled pods on the node.",
		}, []string{"state"}),
		secrets:      gauge("kloak_agent_secrets", "Values that are bound to a pod on the node."),
		dnsServers:   gauge("kloak_agent_trusted_dns_servers", "Addresses whose DNS answers are believed."),
		lastSync:     gauge("kloak_agent_last_sync_timestamp_seconds", "When a sync last succeeded."),
		nriConnected: gauge("kloak_agent_nri_connected", "1 while the runtime holds containers back for the agent."),
		fed:          gauge("kloak_agent_controller_connected", "1 while the controller brings the node its pods' Secrets."),
		notSwapped:   gauge("kloak_agent_pods_not_swapped", "Pods that send a placeholder in a value's place."),
		endedNotSwapped: factory.NewCounter(prometheus.CounterOpts{
			Name: "kloak_agent_pods_ended_not_swapped_total", Help: "Pods that were sending a placeholder in a value's place when they ended.",
		}),
		syncs: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "kloak_agent_syncs_total", Help: "Syncs of the maps and links.",
		}, []string{"result"}),
		syncTime: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "kloak_agent_sync_duration_seconds", Help: "Time taken by a sync.", Buckets: buckets,
		}),
		prepared: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "kloak_agent_prepare_duration_seconds", Help: "Time taken to prepare an enabled pod's sandbox or container.", Buckets: buckets,
		}, []string{"stage"}),
	}
	// An alert on a rate needs the series to be there before the first failure.
	m.syncs.WithLabelValues("error")
	return m
}

func (m *metrics) observePass(pods []*corev1.Pod, sandboxes map[types.UID]sandbox, desired maps.Desired, started time.Time, err error) {
	states := map[string]float64{"bound": 0, "waiting": 0, "unsupported": 0}
	for _, pod := range pods {
		switch s := sandboxes[pod.UID]; {
		case s.attached:
			states["bound"]++
		case pod.Spec.HostNetwork || errors.Is(s.err, loader.ErrUnsupportedNetwork):
			states["unsupported"]++
		default:
			states["waiting"]++
		}
	}
	for state, count := range states {
		m.pods.WithLabelValues(state).Set(count)
	}
	m.secrets.Set(float64(len(desired.Secrets)))
	m.dnsServers.Set(float64(len(desired.DNS.Trusted)))
	m.syncTime.Observe(time.Since(started).Seconds())
	if err != nil {
		m.syncs.WithLabelValues("error").Inc()
		return
	}
	m.syncs.WithLabelValues("ok").Inc()
	m.lastSync.SetToCurrentTime()
}

var (
	eventsMetric   = prometheus.NewDesc("kloak_datapath_events_total", "What the kernel has counted since Kloak was installed on the node.", []string{"reason"}, nil)
	entriesMetric  = prometheus.NewDesc("kloak_map_entries", "Entries in a pinned map.", []string{"map"}, nil)
	capacityMetric = prometheus.NewDesc("kloak_map_capacity", "Entries that a pinned map can hold.", []string{"map"}, nil)
)

// kernelCollector reads the maps at each scrape. An agent that waits for the lock has none, so
// that a node is not counted twice.
type kernelCollector func() *maps.State

func (kernelCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- eventsMetric
	descriptions <- entriesMetric
	descriptions <- capacityMetric
}

func (c kernelCollector) Collect(out chan<- prometheus.Metric) {
	state := c()
	if state == nil {
		return
	}
	counters, countersErr := state.Counters()
	for reason, count := range counters {
		out <- prometheus.MustNewConstMetric(eventsMetric, prometheus.CounterValue, float64(count), reason.String())
	}
	usage, usageErr := state.Usage()
	for _, m := range usage {
		out <- prometheus.MustNewConstMetric(entriesMetric, prometheus.GaugeValue, float64(m.Entries), m.Name)
		out <- prometheus.MustNewConstMetric(capacityMetric, prometheus.GaugeValue, float64(m.Max), m.Name)
	}
	if err := errors.Join(countersErr, usageErr); err != nil {
		out <- prometheus.NewInvalidMetric(eventsMetric, err)
	}
}
