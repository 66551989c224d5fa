package agent

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// requests are the pods that a loop has been asked to look at. It takes them all at once, so that
// they can share a walk of the node.
type requests struct {
	wake chan struct{}

	mu   sync.Mutex
	pods sets.Set[types.UID]
}

// everyPod stands in a request for all of them.
const everyPod types.UID = ""

func newRequests() *requests {
	return &requests{wake: make(chan struct{}, 1), pods: sets.New[types.UID]()}
}

func (r *requests) add(uid types.UID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pods.Insert(uid)
	wake(r.wake)
}

func (r *requests) take() sets.Set[types.UID] {
	r.mu.Lock()
	defer r.mu.Unlock()
	pods := r.pods
	r.pods = sets.New[types.UID]()
	return pods
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
