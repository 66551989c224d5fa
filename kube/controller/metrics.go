package controller

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// The states of Secrets and pods.
const (
	stateProtected = "protected"
	stateRefused   = "refused"
	stateExposed   = "exposed"
	stateUnserved  = "unserved"
	stateWaiting   = "waiting"
)

type metrics struct {
	leader        prometheus.Gauge
	secrets, pods *prometheus.GaugeVec
	writes        *prometheus.CounterVec
	errors        prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) *metrics {
	factory := promauto.With(registry)
	m := &metrics{
		leader: factory.NewGauge(prometheus.GaugeOpts{
			Name: "kloak_controller_leader",
			Help: "1 on the replica that writes shadows. The others count no Secrets or pods.",
		}),
		secrets: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "kloak_controller_secrets",
			Help: "Enabled Secrets: protected, or refused with an event that says why.",
		}, []string{"state"}),
		pods: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "kloak_controller_pods",
			Help: "Pods that use a Secret through Kloak: protected, waiting at the gate, exposed to its real values, or unserved since one side is not enabled.",
		}, []string{"state"}),
		writes: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "kloak_controller_shadow_writes_total",
			Help: "Shadows created, updated and deleted.",
		}, []string{"verb"}),
		errors: factory.NewCounter(prometheus.CounterOpts{
			Name: "kloak_controller_errors_total",
			Help: "Attempts to bring a shadow up to date that failed and will be repeated.",
		}),
	}
	for _, verb := range []string{"create", "update", "delete"} {
		m.writes.WithLabelValues(verb)
	}
	m.resign()
	return m
}

// resign zeroes the gauges, so that a sum over the replicas is the writer's count.
func (m *metrics) resign() {
	m.leader.Set(0)
	for _, state := range []string{stateProtected, stateRefused} {
		m.secrets.WithLabelValues(state).Set(0)
	}
	for _, state := range []string{stateProtected, stateExposed, stateUnserved, stateWaiting} {
		m.pods.WithLabelValues(state).Set(0)
	}
}
