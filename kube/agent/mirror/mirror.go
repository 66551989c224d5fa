// Package mirror keeps local copies of the few API objects that a node needs. A copy outlasts an
// outage of the API server: only an answer from the server changes it.
//
// It uses client-go's reflectors without the queues and goroutines of an informer, because a node
// runs two for each Secret that is bound on it.
package mirror

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Object is a pointer to an API type.
type Object interface {
	comparable
	runtime.Object
	metav1.Object
}

// Client is the part of a typed client that a Mirror uses.
type Client[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Options say what to mirror.
type Options[T Object] struct {
	Labels, Fields string // selectors
	// Trim clears what need not be kept.
	Trim func(T)
	// Changed is called after each change. Either argument may be nil. Both are after a list,
	// which may have changed anything, and after a first list that failed.
	Changed func(before, after T)
}

// Mirror holds the objects that match a selector.
type Mirror[T Object] struct {
	store  *store[T]
	failed atomic.Int64 // when a list last did, in Unix nanoseconds
}

// Start fills a Mirror in the background, and keeps it current until the context ends.
func Start[T Object, List runtime.Object](ctx context.Context, client Client[List], options Options[T]) *Mirror[T] {
	m := &Mirror[T]{store: &store[T]{Options: options, objects: cache.NewStore(cache.MetaNamespaceKeyFunc)}}
	var none T
	selected := func(o metav1.ListOptions) metav1.ListOptions {
		o.LabelSelector, o.FieldSelector = options.Labels, options.Fields
		return o
	}
	source := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			list, err := client.List(ctx, selected(o))
			if err != nil && !m.Synced() {
				m.failed.Store(time.Now().UnixNano())
				options.Changed(none, none)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			return client.Watch(ctx, selected(o))
		},
	}, plainLists{})
	// The default waits up to a minute, for which a revoked secret would stay in use.
	backoff := wait.Backoff{Duration: 500 * time.Millisecond, Cap: 5 * time.Second, Factor: 2, Jitter: 1, Steps: math.MaxInt32}
	reflector := cache.NewReflectorWithOptions(source, none, m.store, cache.ReflectorOptions{
		Name: options.Labels + options.Fields, Backoff: &backoff,
	})
	go reflector.RunWithContext(ctx)
	return m
}

// plainLists turns streaming lists off. These lists are short, and on a server that cannot stream
// them the attempt costs a request while the runtime waits.
type plainLists struct{}

func (plainLists) IsWatchListSemanticsUnSupported() bool { return true }

// Synced reports whether the objects have ever been read.
func (m *Mirror[T]) Synced() bool { return m.SyncedAt() != nil }

// SyncedAt gives when they first were, or nil.
func (m *Mirror[T]) SyncedAt() *time.Time { return m.store.synced.Load() }

// Settled reports whether the objects have been read, or could not be although the server was
// known to be up by then.
func (m *Mirror[T]) Settled(upSince time.Time) bool {
	return m.Synced() || m.failed.Load() > upSince.UnixNano()
}

// Get returns an object, or nil. The caller must not change it.
func (m *Mirror[T]) Get(namespace, name string) T {
	item, _, _ := m.store.objects.GetByKey(cache.NewObjectName(namespace, name).String())
	object, _ := item.(T)
	return object
}

// List returns every object, in no order. The caller must not change them.
func (m *Mirror[T]) List() []T {
	var objects []T
	for _, item := range m.store.objects.List() {
		objects = append(objects, item.(T))
	}
	return objects
}
