package controller

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"getkloak.io/kloak/kube/annotations"
)

func TestWarningsNeitherFloodNorLapse(t *testing.T) { synctest.Test(t, testNotices) }

func testNotices(t *testing.T) {
	recorder, states := record.NewFakeRecorder(10), newMetrics(prometheus.NewRegistry()).secrets
	n, name := newNotices(recorder, states), cache.NewObjectName("shop", "stripe")
	first, second := &corev1.ObjectReference{UID: "1"}, &corev1.ObjectReference{UID: "2"}
	fault := annotations.Warning{Reason: "Refused", Message: "no host"}

	want := func(step string, events int, refused, protected float64) {
		t.Helper()
		got := [3]float64{float64(len(recorder.Events)), testutil.ToFloat64(states.WithLabelValues(stateRefused)), testutil.ToFloat64(states.WithLabelValues(stateProtected))}
		if got != [3]float64{float64(events), refused, protected} {
			t.Errorf("%s: events, refused and protected are %v", step, got)
		}
	}
	n.set(name, first, stateRefused, fault)
	n.set(name, first, stateRefused, fault)
	want("seen twice", 1, 1, 0)
	n.set(name, first, stateProtected)
	want("mended", 1, 0, 1)
	n.set(name, first, stateRefused, fault)
	want("broken again", 2, 1, 0)
	n.set(name, second, stateRefused, fault)
	want("created anew", 3, 1, 0)
	for range 8 {
		time.Sleep(5 * time.Minute)
		n.set(name, second, stateRefused, fault)
	}
	want("40 minutes on", 4, 1, 0)
	n.forget(name)
	want("deleted", 4, 0, 0)
}
