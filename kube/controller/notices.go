package controller

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"getkloak.io/kloak/kube/annotations"
)

// reminder is how long a warning that still holds goes unrepeated. Events last an hour by default.
const reminder = 30 * time.Minute

// notices counts the objects of one kind by state, and sends their warnings without flooding.
type notices struct {
	recorder record.EventRecorder
	states   *prometheus.GaugeVec

	mutex sync.Mutex
	last  map[cache.ObjectName]notice
}

type notice struct {
	uid      types.UID
	state    string
	warnings []annotations.Warning
	allSent  time.Time
}

func newNotices(recorder record.EventRecorder, states *prometheus.GaugeVec) *notices {
	return &notices{recorder: recorder, states: states, last: map[cache.ObjectName]notice{}}
}

func (n *notices) set(name cache.ObjectName, about *corev1.ObjectReference, state string, warnings ...annotations.Warning) {
	n.mutex.Lock()
	defer n.mutex.Unlock()

	before := n.remove(name)
	if before.uid != about.UID || time.Since(before.allSent) >= reminder {
		before = notice{allSent: time.Now()}
	}
	for _, warning := range warnings {
		if !slices.Contains(before.warnings, warning) {
			n.recorder.Event(about, corev1.EventTypeWarning, warning.Reason, strings.ReplaceAll(warning.Message, "\n", "; "))
		}
	}
	if state != "" {
		n.states.WithLabelValues(state).Inc()
	}
	if state != "" || len(warnings) > 0 {
		n.last[name] = notice{about.UID, state, warnings, before.allSent}
	}
}

func (n *notices) forget(name cache.ObjectName) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.remove(name)
}

func (n *notices) remove(name cache.ObjectName) notice {
	before := n.last[name]
	delete(n.last, name)
	if before.state != "" {
		n.states.WithLabelValues(before.state).Dec()
	}
	return before
}

// subject stands for an object in an event. The recorder logs what it cannot send, so it is never
// handed a Secret itself.
func subject(kind string, object metav1.Object) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID()}
}
