package controller

import (
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"getkloak.io/kloak/kube/annotations"
)

// notices counts the objects of one kind by state, and sends each warning once for as long as it
// stays true.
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
}

func newNotices(recorder record.EventRecorder, states *prometheus.GaugeVec) *notices {
	return &notices{recorder: recorder, states: states, last: map[cache.ObjectName]notice{}}
}

func (n *notices) set(name cache.ObjectName, about *corev1.ObjectReference, state string, warnings ...annotations.Warning) {
	before := n.replace(name, notice{about.UID, state, warnings})
	for _, warning := range warnings {
		if before.uid != about.UID || !slices.Contains(before.warnings, warning) {
			n.recorder.Event(about, corev1.EventTypeWarning, warning.Reason, strings.ReplaceAll(warning.Message, "\n", "; "))
		}
	}
}

func (n *notices) forget(name cache.ObjectName) {
	n.replace(name, notice{})
}

func (n *notices) replace(name cache.ObjectName, now notice) (before notice) {
	n.mutex.Lock()
	defer n.mutex.Unlock()

	before = n.last[name]
	delete(n.last, name)
	if before.state != "" {
		n.states.WithLabelValues(before.state).Dec()
	}
	if now.state != "" {
		n.states.WithLabelValues(now.state).Inc()
	}
	if now.state != "" || len(now.warnings) > 0 {
		n.last[name] = now
	}
	return before
}

// subject stands for an object in an event. The recorder logs what it cannot send, so it is never
// handed a Secret itself.
func subject(kind string, object metav1.Object) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID()}
}
