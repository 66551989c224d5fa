package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"getkloak.io/kloak/maps"
)

const (
	firstBackoff = 100 * time.Millisecond
	lastBackoff  = 30 * time.Second
)

// reconcileLoop is the only writer of maps and links.
func (a *Agent) reconcileLoop(ctx context.Context) {
	resync := time.NewTicker(a.config.ResyncPeriod)
	defer resync.Stop()
	var retry <-chan time.Time
	for backoff := firstBackoff; ; {
		repair := false
		select {
		case <-ctx.Done():
			return
		case <-a.progress.pending:
		case <-retry:
		case <-resync.C:
			repair = true
			a.toDiscover.add(everyPod)
		}
		if err := a.reconcile(ctx, repair); err != nil {
			a.log.Error("sync failed", "error", err, "retryIn", backoff.String())
			retry, backoff = time.After(backoff), min(2*backoff, lastBackoff)
		} else {
			retry, backoff = nil, firstBackoff
		}
	}
}

// reconcile is one pass. With repair, it does not trust that the kernel still has what it was given.
func (a *Agent) reconcile(ctx context.Context, repair bool) error {
	mark, started := a.progress.mark(), time.Now()
	// The sandboxes come first: one that is added during the pass belongs to a pod that the pass
	// may not know, and must not be taken for one whose pod has left.
	l, known := a.plane.Load(), a.sandboxes.all()
	s, complete := a.takeSnapshot(ctx)
	feedErr := a.cluster.secrets.Err()
	if feedErr == nil {
		a.fed.Store(true)
		a.metrics.fed.Set(1)
	} else {
		a.metrics.fed.Set(0)
	}
	if complete {
		a.informed.Store(true)
	}
	// What has not been read yet would count as deleted. Later on, only new pods can have any.
	if l == nil || !complete && !a.synced.Load() {
		return nil
	}
	defer a.progress.finish(mark)

	var errs []error
	for _, pod := range s.pods {
		if network := known[pod.UID].network; network.ID != 0 {
			s.networks[pod.UID] = network
		}
	}
	leaving := a.sandboxes.prune(unserved(known, s.pods))
	a.reportLeaving(leaving)
	for _, id := range leaving {
		if err := a.detach(l, id); err != nil {
			a.sandboxes.retry(id)
			errs = append(errs, err)
		}
	}

	s.offered, a.offered = a.offered, a.offered.next(s)
	desired, problems := plan(s)
	write := l.State().Sync
	if repair {
		write = l.State().Resync
	}
	syncErr := write(desired)
	if syncErr == nil {
		a.written.Store(&s)
	} else {
		a.written.Store(nil)
	}
	problems = append(problems, leftOut(syncErr, desired, s.pods)...)

	a.attachMissing(l, s.pods, known)
	for _, pod := range s.pods {
		if known, _ := a.cluster.pairState(pod); !known && feedErr != nil {
			problems = append(problems, problem{pod, reasonNotBound, "The agent cannot get the pod's Secrets: " + feedErr.Error()})
		}
		if err := a.sandboxes.get(pod.UID).err; err != nil {
			problems = append(problems, problem{pod, reasonNotAttached, "Nothing is swapped: " + err.Error()})
		}
	}
	// After an error that is no one pod's, nobody knows what the maps hold.
	if _, rest := maps.ItemErrors(syncErr); rest == nil {
		problems = append(problems, a.openGates(l, s, problems)...)
	}
	err := errors.Join(append(errs, syncErr)...)
	a.reporter.follow(s.pods, problems, time.Now())
	a.metrics.observePass(s.pods, a.sandboxes.all(), desired, started, err)
	a.synced.Store(true)
	return err
}

// leftOut turns what a sync could not write into problems of the pods concerned.
func leftOut(syncErr error, desired maps.Desired, pods []*corev1.Pod) []problem {
	items, _ := maps.ItemErrors(syncErr)
	var problems []problem
	for _, item := range items {
		for _, bound := range desired.Pods {
			if item.Pod != bound.ID && (item.Pod != 0 || !slices.Contains(bound.Secrets, item.Secret)) {
				continue
			}
			reason := reasonNotBound
			if item.Secret == "" {
				reason = reasonNotAttached
			}
			i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return string(pod.UID) == bound.UID })
			problems = append(problems, problem{pods[i], reason, item.Error()})
		}
	}
	return problems
}

func unserved(known map[types.UID]sandbox, served []*corev1.Pod) []types.UID {
	uids := sets.KeySet(known)
	for _, pod := range served {
		uids.Delete(pod.UID)
	}
	return uids.UnsortedList()
}
