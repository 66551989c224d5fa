package agent

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"getkloak.io/kloak/maps"
)

func TestWhatASyncLeavesOutIsToldToItsPods(t *testing.T) {
	pods := []*corev1.Pod{podUsing("shop", "a"), podUsing("shop", "b")}
	desired := maps.Desired{Pods: []maps.Pod{
		{Network: maps.Network{ID: 1}, UID: "uid-a", Secrets: []string{"shared", "own"}},
		{Network: maps.Network{ID: 2}, UID: "uid-b", Secrets: []string{"shared"}},
	}}
	for want, item := range map[string]maps.ItemError{
		"a SecretNotBound, b SecretNotBound": {Secret: "shared"},
		"a SecretNotBound":                   {Secret: "own"},
		"b SecretNotBound":                   {Secret: "shared", Pod: 2},
		"b NotAttached":                      {Pod: 2},
	} {
		item.Err = errors.New("full")
		var got []string
		for _, p := range leftOut(errors.Join(&item), desired, pods) {
			got = append(got, p.pod.Name+" "+p.reason)
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%v gave %q, want %q", &item, got, want)
		}
	}
}
