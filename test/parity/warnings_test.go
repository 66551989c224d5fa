//go:build parity

package parity

import (
	"errors"
	"slices"
	"testing"
	"time"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/diagnosis"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// watchForWarnings fails the test if a secret of the pod is ever diagnosed as failing, or if none
// is swapping at its end.
func watchForWarnings(t *testing.T, pod *dataplane.Pod) {
	state, warned := dataplane.Loader.State(), map[string]bool{}
	look := func() (isSwapping bool) {
		pods, podsErr := state.Pods()
		secrets, secretsErr := state.Secrets()
		if err := errors.Join(podsErr, secretsErr); err != nil {
			t.Error(err)
			return false
		}
		info := pods[slices.IndexFunc(pods, func(info maps.PodInfo) bool { return info.ID == pod.Network.ID })]
		for _, f := range diagnosis.Diagnose(info, secrets, diagnosis.Hints{}) {
			if f.State == diagnosis.Failing && !warned[f.Secret+f.Reason] {
				warned[f.Secret+f.Reason] = true
				t.Errorf("a healthy pod is warned of %s: %s: %s", f.Secret, f.Reason, f.Cause)
			}
			isSwapping = isSwapping || f.State == diagnosis.Swapping
		}
		return isSwapping
	}
	stop := make(chan struct{})
	go func() {
		for ticks := time.Tick(time.Second); ; {
			select {
			case <-ticks:
				look()
			case <-stop:
				return
			}
		}
	}()
	t.Cleanup(func() {
		if stop <- struct{}{}; !look() {
			t.Error("no secret of a healthy pod is said to be swapping")
		}
	})
}
