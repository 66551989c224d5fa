package bulletin

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// name is the same in every process. It ends in the node's, to which the admission policy
// kloak-agent holds an agent.
func (b *Board) name(e entry) string {
	sum := sha256.Sum256([]byte(string(e.subject.UID) + "/" + e.topic))
	return strings.TrimSuffix(fmt.Sprintf("kloak.%x.%s", sum[:8], b.source.Host), ".")
}

// post takes an entry one step nearer to what is wanted.
func (b *Board) post(ctx context.Context, e entry, now time.Time) (posted, error) {
	if !e.isKnown {
		return b.recall(ctx, e, now)
	}
	result := e.after(e.wanted, now)
	err := b.write(ctx, e, result)
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || apierrors.IsNotFound(err) {
		return result, nil // the namespace is going, or gone
	}
	if err == nil && e.wanted.Faults > 0 {
		b.log.Warn(e.wanted.Message, strings.ToLower(e.subject.Kind), e.subject.Namespace+"/"+e.subject.Name, "reason", e.wanted.Reason)
	}
	return result, err
}

// recall finds what an earlier process wrote. An empty patch stores nothing and returns the event,
// so this needs no further right.
func (b *Board) recall(ctx context.Context, e entry, now time.Time) (posted, error) {
	event, err := b.client.CoreV1().Events(e.subject.Namespace).Patch(ctx, b.name(e), types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
	switch {
	case err == nil:
		shown := Note{Reason: event.Reason, Message: event.Message}
		if shown.Message == e.wanted.Message {
			shown.Faults, shown.Gist = e.wanted.Faults, e.wanted.Gist
		}
		return posted{isKnown: true, shown: shown, count: event.Count, written: event.LastTimestamp.Time}, nil
	case !apierrors.IsNotFound(err):
		return posted{}, err
	case e.wanted.Faults == 0 && !e.wanted.Lasting && now.Sub(e.subject.Created) > Lifetime:
		// Good news of an old object has been told, and has expired.
		return posted{isKnown: true, shown: e.wanted}, nil
	}
	return posted{isKnown: true}, nil
}

func (b *Board) write(ctx context.Context, e entry, p posted) error {
	events, now := b.client.CoreV1().Events(e.subject.Namespace), metav1.NewTime(p.written)
	create := func() error {
		_, err := events.Create(ctx, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Name: b.name(e)},
			InvolvedObject: e.subject.ObjectReference,
			Source:         b.source, ReportingController: b.source.Component, ReportingInstance: b.source.Host,
			Type: p.shown.eventType(), Reason: p.shown.Reason, Message: p.shown.Message,
			Count: 1, FirstTimestamp: now, LastTimestamp: now,
		}, metav1.CreateOptions{})
		return err
	}
	if e.count == 0 {
		if err := create(); !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	changes := map[string]any{"type": p.shown.eventType(), "reason": p.shown.Reason, "message": p.shown.Message, "lastTimestamp": now, "count": p.count}
	if p.count == 1 {
		changes["firstTimestamp"] = now
	}
	patch, err := json.Marshal(changes)
	if err != nil {
		return err
	}
	if _, err = events.Patch(ctx, b.name(e), types.MergePatchType, patch, metav1.PatchOptions{}); apierrors.IsNotFound(err) {
		return create()
	}
	return err
}
