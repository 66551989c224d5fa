package mirror

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"getkloak.io/kloak/kube/annotations"
)

// requestsAtOnce spares the agent and the API server at a start, and after an outage. Each request
// that finds the connections full would open one more.
const requestsAtOnce = 16

// Secrets mirrors single Secrets by name, so that no other Secret ever reaches the node.
type Secrets struct {
	client  rest.Interface
	turns   chan struct{}
	changed func()

	mu      sync.Mutex
	watches map[types.NamespacedName]secretWatch
}

type secretWatch struct {
	*Mirror[*corev1.Secret]
	stop context.CancelFunc
}

// NewSecrets mirrors nothing until Follow is called. The client is that of the core group.
func NewSecrets(client rest.Interface, changed func()) *Secrets {
	return &Secrets{client: client, turns: make(chan struct{}, requestsAtOnce), changed: changed, watches: map[types.NamespacedName]secretWatch{}}
}

// Follow mirrors the named Secrets, and forgets all others.
func (s *Secrets) Follow(ctx context.Context, names sets.Set[types.NamespacedName]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, watch := range s.watches {
		if !names.Has(name) {
			watch.stop()
			delete(s.watches, name)
		}
	}
	for name := range names {
		if _, found := s.watches[name]; found {
			continue
		}
		ctx, stop := context.WithCancel(ctx)
		s.watches[name] = secretWatch{stop: stop, Mirror: Start(ctx, s.client, Options[*corev1.Secret]{
			Resource:  "secrets",
			Namespace: name.Namespace,
			Fields:    fields.OneTermEqualSelector("metadata.name", name.Name).String(),
			Trim:      trimSecret,
			Changed:   func(_, _ *corev1.Secret) { s.changed() },
			turns:     s.turns,
		})}
	}
}

// Get returns a Secret, or nil. Only if it is known does nil mean that there is none.
func (s *Secrets) Get(name types.NamespacedName) (secret *corev1.Secret, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	watch, found := s.watches[name]
	if !found || !watch.Synced() {
		return nil, false
	}
	return watch.Get(name.Namespace, name.Name), true
}

// trimSecret drops the values that the kernel will never need.
func trimSecret(secret *corev1.Secret) {
	delete(secret.Annotations, corev1.LastAppliedConfigAnnotation)
	if _, isShadow := annotations.SecretName(secret.Name); !isShadow && !annotations.SecretEnabled(secret) {
		secret.Data = nil
	}
}
