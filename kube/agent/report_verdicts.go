package agent

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"getkloak.io/kloak/kube/bulletin"
	"getkloak.io/kloak/maps/diagnosis"
)

const (
	// A failure has ended once two readings in a row have not found it.
	calm = reportInterval * 3 / 2
	// firstUse is how long a pod runs before its owner is told that it has used no secret.
	firstUse = 3 * reportInterval
)

// verdicts steadies the findings on one pod's secrets, so that its event follows what lasts.
type verdicts struct {
	bySecret map[string]*verdict
	running  time.Time // since when
	hasNote  bool
}

type verdict struct {
	diagnosis.Finding
	failed    time.Time // the last reading that found it failing
	isDoubted bool      // no swap has been found since
}

// next takes a reading, and gives the pod's note unless there is nothing to say yet.
func (v *verdicts) next(read reading, now time.Time, isLast bool) (bulletin.Note, bool) {
	if v.running.IsZero() && read.pod.Status.Phase == corev1.PodRunning {
		v.running = now
	}
	bySecret := map[string]*verdict{}
	var findings []diagnosis.Finding
	var hasEvidence, isUndecided bool
	for _, found := range read.findings {
		if !read.holds(found.Secret) {
			continue
		}
		steady := v.bySecret[found.Secret]
		if steady == nil {
			steady = &verdict{Finding: diagnosis.Finding{Secret: found.Secret}}
		}
		steady.take(found, now, isLast)
		bySecret[found.Secret] = steady
		findings = append(findings, steady.Finding)
		hasEvidence = hasEvidence || steady.State == diagnosis.Swapping || steady.State == diagnosis.Failing
		isUndecided = isUndecided || steady.State == ""
	}
	v.bySecret = bySecret

	hasWaited := isLast || !v.running.IsZero() && now.Sub(v.running) >= firstUse
	isDue := v.hasNote || hasEvidence || hasWaited && len(findings) > 0
	note := secretsNote(findings)
	// An earlier agent's warning must not give way to good news while a failure is being confirmed.
	if !isDue || isUndecided && note.Faults == 0 {
		return bulletin.Note{}, false
	}
	v.hasNote = true
	return note, true
}

// take passes over a failure that only one reading finds, such as a request that met a rotation.
// The state stays empty if that is the first.
func (v *verdict) take(found diagnosis.Finding, now time.Time, isLast bool) {
	sinceFailure := now.Sub(v.failed)
	switch {
	case found.State == diagnosis.Failing:
		if isLast || sinceFailure < bulletin.Renewal {
			v.Finding = found
		}
		v.failed, v.isDoubted = now, true
	case v.State == diagnosis.Failing && sinceFailure < calm && !isLast: // it may fail again
	case found.State == diagnosis.Swapping:
		v.Finding, v.isDoubted = found, false
	case v.State == diagnosis.Swapping && !v.isDoubted: // it is only idle
	default:
		v.Finding = found
	}
}
