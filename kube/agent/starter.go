package agent

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"getkloak.io/kloak/kube/bulletin"
	"getkloak.io/kloak/loader"
)

// The reasons of events on the node.
const (
	reasonNodeNotServed = "NodeNotServed"
	reasonProbesLate    = "ProbesMayBeLate"
)

// The pauses between looks at a node that cannot be served.
const firstLook, slowestLook = 5 * time.Second, 5 * time.Minute

// Starter runs an agent once its node can be served, and says why until then. It stays up, since a
// restart mends nothing. It stays unready, so that an upgrade keeps the agent that it would replace.
type Starter struct {
	config Config
	create func(Config) (*Agent, error)
	// holdsPrograms fails on a node that is served, but where a probe may come too late.
	holdsPrograms func() error

	ready     atomic.Pointer[func() error]
	notServed prometheus.Gauge
	logged    string    // the last warning
	sent      time.Time // when the API server took it; zero if it has not
}

// NewStarter does not look at the node yet.
func NewStarter(config Config) *Starter {
	return &Starter{
		config: config, create: New, holdsPrograms: loader.CheckPermissionEvents,
		notServed: promauto.With(config.Registry).NewGauge(prometheus.GaugeOpts{
			Name: "kloak_agent_node_not_served",
			Help: "1 while the node lacks something that the agent needs.",
		}),
	}
}

// Ready is the agent's, or the reason why there is none.
func (s *Starter) Ready() error {
	if ready := s.ready.Load(); ready != nil {
		return (*ready)()
	}
	return errors.New("the node has not been checked yet")
}

// Run serves the node until the context ends.
func (s *Starter) Run(ctx context.Context) error {
	a, err := s.awaitAgent(ctx)
	if err != nil {
		return err
	}
	if err = a.Run(ctx); err != nil && ctx.Err() == nil {
		s.refuse(ctx, err)
	}
	return err
}

func (s *Starter) awaitAgent(ctx context.Context) (*Agent, error) {
	for pause := firstLook; ; pause = min(2*pause, slowestLook) {
		a, err := s.create(s.config)
		if err == nil {
			s.notServed.Set(0)
			s.ready.Store(new(a.Ready))
			if err := s.holdsPrograms(); err != nil {
				s.warn(ctx, reasonProbesLate, err.Error())
			}
			return a, nil
		}
		s.refuse(ctx, err)
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
}

func (s *Starter) refuse(ctx context.Context, cause error) {
	s.notServed.Set(1)
	s.ready.Store(new(func() error { return cause }))
	s.warn(ctx, reasonNodeNotServed, fmt.Sprintf("this node is not served: %v", cause))
}

// warn logs a message once, and keeps an event with it on the node. It waits for the API server,
// since the process may be about to end.
func (s *Starter) warn(ctx context.Context, reason, message string) {
	if message != s.logged {
		s.config.Log.Warn(message, "reason", reason)
		s.logged, s.sent = message, time.Time{}
	}
	node := s.config.NodeName
	if time.Since(s.sent) < bulletin.Renewal {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	now := metav1.Now()
	_, err := s.config.Client.CoreV1().Events(metav1.NamespaceDefault).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("kloak-agent.%x", now.UnixNano())},
		// The kubelet gives the name as the UID too, and `kubectl describe node` looks for that.
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node, UID: types.UID(node)},
		Source:         eventSource(node),
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if err != nil {
		s.config.Log.Warn("the node's event was not sent", "error", err)
		return
	}
	s.sent = now.Time
}
