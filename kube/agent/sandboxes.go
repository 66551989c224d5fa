package agent

import (
	stdmaps "maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"getkloak.io/kloak/maps"
)

// sandbox is where a pod runs.
type sandbox struct {
	network       maps.Network // zero if it could not be found
	netns, cgroup string       // empty while only the kernel has told of it
	runtimeID     string       // empty unless the runtime has
	attached      bool
	failed        bool  // attaching did, and is tried again once the sandbox is found anew
	err           error // why it could not be found or attached
}

func (s sandbox) wantsAttaching() bool {
	return s.network.ID != 0 && s.netns != "" && !s.attached && !s.failed
}

// sandboxes holds the latest sandbox of each served pod.
type sandboxes struct {
	changed func()

	mu    sync.Mutex
	byPod map[types.UID]sandbox
	held  sets.Set[maps.PodID] // those that may have links or probes
}

func newSandboxes(changed func()) *sandboxes {
	return &sandboxes{changed: changed, byPod: map[types.UID]sandbox{}, held: sets.New[maps.PodID]()}
}

func (t *sandboxes) get(uid types.UID) sandbox {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byPod[uid]
}

// adopt takes over what an earlier agent left in the kernel.
func (t *sandboxes) adopt(pods []maps.PodInfo, held []maps.PodID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held.Insert(held...)
	for _, pod := range pods {
		t.held.Insert(pod.ID)
		if uid := types.UID(pod.UID); t.byPod[uid].network.ID == 0 {
			t.byPod[uid] = sandbox{network: pod.Network}
		}
	}
}

// found records a look at a pod's sandbox. One that failed does not undo one that worked.
func (t *sandboxes) found(uid types.UID, s sandbox) {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.byPod[uid]
	if s.err != nil && old.network.ID != 0 {
		return
	}
	same := s.network.ID == old.network.ID && slices.Equal(s.network.Veths(), old.network.Veths()) && s.cgroup == old.cgroup &&
		slices.Equal(s.network.Addresses, old.network.Addresses)
	if same {
		s.attached = old.attached
		if s.runtimeID == "" {
			s.runtimeID = old.runtimeID
		}
		if s.err == nil {
			s.err = old.err
		}
	}
	t.byPod[uid] = s
	if !same || s.wantsAttaching() || old.err == nil && s.err != nil {
		t.changed()
	}
}

// setAttached records the result of attaching, unless the sandbox has been replaced meanwhile.
func (t *sandboxes) setAttached(uid types.UID, id maps.PodID, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held.Insert(id)
	if s := t.byPod[uid]; s.network.ID == id {
		s.attached, s.failed, s.err = err == nil, err != nil, err
		t.byPod[uid] = s
	}
}

func (t *sandboxes) remove(uid types.UID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byPod, uid)
	t.changed()
}

// hold notes that a pod has been given probes, which must be released even if it has just left.
func (t *sandboxes) hold(id maps.PodID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.held.Has(id) {
		t.held.Insert(id)
		t.changed()
	}
}

func (t *sandboxes) all() map[types.UID]sandbox {
	t.mu.Lock()
	defer t.mu.Unlock()
	return stdmaps.Clone(t.byPod)
}

// prune forgets the sandboxes of pods that are not served, and hands over the IDs that the
// caller must now detach.
func (t *sandboxes) prune(unserved []types.UID) []maps.PodID {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, uid := range unserved {
		delete(t.byPod, uid)
	}
	current := sets.New[maps.PodID]()
	for _, s := range t.byPod {
		if s.network.ID != 0 {
			current.Insert(s.network.ID)
		}
	}
	left := t.held.Difference(current)
	t.held = current
	return left.UnsortedList()
}

// retry gives back an ID that could not be detached.
func (t *sandboxes) retry(id maps.PodID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held.Insert(id)
}
