// Package bulletin keeps one event for each object and topic, and rewrites it when its news changes.
// So `kubectl describe` shows what is true now, and a new process can go on where the last one stopped.
package bulletin

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

const (
	// A Board makes at most batch requests in each tick.
	tick  = 500 * time.Millisecond
	batch = 10

	retryInterval = 10 * time.Second
	lastFlush     = 500 * time.Millisecond
	// closeTimeout is how long the last note on an object is kept while it cannot be written.
	closeTimeout = 10 * time.Minute
)

// Note is the content of an event.
type Note struct {
	Reason, Message string
	// Faults is how many things are wrong. With any, the event is a warning.
	Faults int
	// Gist is the same for messages that differ only in details, which are not worth a write of their own.
	Gist string
	// Lasting has the event renewed before it expires.
	Lasting bool
}

func (n Note) eventType() string {
	if n.Faults > 0 {
		return corev1.EventTypeWarning
	}
	return corev1.EventTypeNormal
}

// Subject is the object that a note is on.
type Subject struct {
	corev1.ObjectReference
	// Created may be zero. It saves looking for an earlier process's event on a new object.
	Created time.Time
}

// Board writes notes in the background. Its other methods never wait for the API server.
type Board struct {
	client  kubernetes.Interface
	source  corev1.EventSource
	log     *slog.Logger
	started time.Time

	mu      sync.Mutex
	entries map[types.UID]map[string]*entry
}

// New gives a Board whose events come from source.
func New(client kubernetes.Interface, source corev1.EventSource, log *slog.Logger) *Board {
	return &Board{client: client, source: source, log: log, started: time.Now(), entries: map[types.UID]map[string]*entry{}}
}

// Set says what an object's event on a topic should be.
func (b *Board) Set(subject Subject, topic string, note Note) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.entries[subject.UID] == nil {
		b.entries[subject.UID] = map[string]*entry{}
	}
	e := b.entries[subject.UID][topic]
	if e == nil {
		e = &entry{subject: subject, topic: topic, posted: posted{isKnown: subject.Created.After(b.started)}}
		b.entries[subject.UID][topic] = e
	}
	e.wanted, e.closed = note, time.Time{}
}

// Close has an object's latest notes written, whatever the limits on their rate, and then forgotten.
func (b *Board) Close(object types.UID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.entries[object] {
		e.closed = time.Now()
	}
}

// Run writes until the context ends.
func (b *Board) Run(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			// No later process could tell of a pod that has just gone.
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastFlush)
			b.flush(last, time.Now())
			cancel()
			return
		case <-ticker.C:
			b.flush(ctx, time.Now())
		}
	}
}

func (b *Board) flush(ctx context.Context, now time.Time) {
	for _, e := range b.due(now) {
		bounded, cancel := context.WithTimeout(ctx, 10*time.Second)
		result, err := b.post(bounded, e, now)
		cancel()
		if err != nil {
			if ctx.Err() != nil {
				return
			}
			b.log.Warn("cannot write an event; will try again", "object", e.subject.Namespace+"/"+e.subject.Name, "error", err)
			result, result.retryAt = e.posted, now.Add(retryInterval)
		}
		b.mu.Lock()
		b.entries[e.subject.UID][e.topic].posted = result
		b.mu.Unlock()
	}
}

// due gives copies of the next entries to write, warnings first, and drops those that are done with.
func (b *Board) due(now time.Time) (due []entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for uid, topics := range b.entries {
		for topic, e := range topics {
			switch isDue := e.isDue(now); {
			case !e.closed.IsZero() && (!isDue || now.Sub(e.closed) > closeTimeout):
				delete(topics, topic)
			case isDue && !now.Before(e.retryAt):
				due = append(due, *e)
			}
		}
		if len(topics) == 0 {
			delete(b.entries, uid)
		}
	}
	// "Warning" sorts after "Normal".
	slices.SortFunc(due, func(a, b entry) int {
		return cmp.Or(cmp.Compare(b.wanted.eventType(), a.wanted.eventType()), a.retryAt.Compare(b.retryAt), a.written.Compare(b.written))
	})
	return due[:min(len(due), batch)]
}
