package model

import (
	"math"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

func TestAPodWaitsLongForAMissingSegmentOnlyNowAndThen(t *testing.T) {
	k, d := newKernel(t), newDice(0)
	k.bind(t, []*secret{fuzzed})
	s := newSession(t, sessionOptions{serverName: host})

	// afterGap gives the time before which the pod may not wait long again.
	afterGap := func(nextLongWait uint64) uint64 {
		l := k.dial(t, d, host, 443)
		state := k.podState(t)
		state.NextLongWait = nextLongWait
		testnet.Must(t, k.state.Map("pod_states").Put(k.pod, &state))
		l.queue(s.handshake)
		l.segment(10, 20, flagACK)
		if l.left[10] || k.counts(t)["segment_early"] != 1 {
			t.Fatalf("a segment after a gap must be dropped; %s", l)
		}
		return k.podState(t).NextLongWait
	}
	if afterGap(0) == 0 {
		t.Error("a long wait was not charged to the pod")
	}
	if afterGap(math.MaxInt64) != math.MaxInt64 {
		t.Error("a pod that has had its share waited long again")
	}
}
