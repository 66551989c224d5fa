package controller

import (
	"context"
	stdmaps "maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"getkloak.io/kloak/kube/annotations"
	"getkloak.io/kloak/kube/bulletin"
)

// mostLingering bounds what is remembered of one Secret's finished Jobs.
const mostLingering = 100

// user is a workload that takes a Secret's placeholders, or its real values.
type user struct {
	workload
	hasRealValues bool
}

// users remembers what the pods that exist now cannot tell.
type users struct {
	mutex     sync.Mutex
	lingering map[cache.ObjectName]map[user]time.Time // by Secret, until when
	told      map[cache.ObjectName]types.UID          // the Secrets that have an event; only the worker's
}

func newUsers() *users {
	return &users{lingering: map[cache.ObjectName]map[user]time.Time{}, told: map[cache.ObjectName]types.UID{}}
}

func (u *users) saw(secret cache.ObjectName, who user, now time.Time) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.lingering[secret] == nil {
		u.lingering[secret] = map[user]time.Time{}
	}
	if known := u.lingering[secret]; who.lingers() > 0 && (len(known) < mostLingering || !known[who].IsZero()) {
		known[who] = now.Add(who.lingers())
	}
}

func (u *users) recent(secret cache.ObjectName, now time.Time) []user {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	stdmaps.DeleteFunc(u.lingering[secret], func(_ user, until time.Time) bool { return now.After(until) })
	return slices.Collect(stdmaps.Keys(u.lingering[secret]))
}

func (u *users) forget(secret cache.ObjectName) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	delete(u.lingering, secret)
}

// noteUser is called for each change to a pod, since a Job's may be gone before any worker looks.
func (t *term) noteUser(pod *podSummary) {
	for _, reference := range pod.references {
		name, isShadow := annotations.SecretName(reference.Name)
		if !isShadow {
			name = reference.Name
		}
		if t.isEnabled(pod.Namespace, name) {
			secret := cache.NewObjectName(pod.Namespace, name)
			t.users.saw(secret, user{pod.workload, !isShadow}, time.Now())
			t.userQueue.AddAfter(secret, podDelay)
		}
	}
}

// tellUsers keeps the event that says who uses a protected Secret. An annotation would be a write
// to the Secret, which is not the controller's.
func (t *term) tellUsers(_ context.Context, name cache.ObjectName) error {
	secret := t.Secret(name.Namespace, name.Name)
	isProtected := secret != nil && t.isEnabled(name.Namespace, name.Name)
	told, wasTold := t.users.told[name]
	if wasTold && (!isProtected || told != secret.GetUID()) {
		t.board.Close(told)
		delete(t.users.told, name)
	}
	if !isProtected {
		t.users.forget(name)
		return nil
	}
	all := t.users.recent(name, time.Now())
	for key, hasRealValues := range map[string]bool{name.String(): true, annotations.ShadowName(name.String()): false} {
		for _, pod := range t.podsBy(bySecret, key) {
			all = append(all, user{pod.workload, hasRealValues})
		}
	}
	t.users.told[name] = secret.GetUID()
	t.board.Set(bulletin.Subject{ObjectReference: *subject("Secret", secret)}, "users", usersNote(all))
	return nil
}

func usersNote(all []user) bulletin.Note {
	names := map[bool]sets.Set[string]{false: {}, true: {}}
	for _, who := range all {
		names[who.hasRealValues].Insert(who.kind + " " + who.name)
	}
	placeholders, values := annotations.ListOf(sets.List(names[false])), annotations.ListOf(sets.List(names[true]))
	var message string
	switch {
	case len(all) == 0:
		message = "no pod uses it"
	case values == "":
		message = "its placeholders go to " + placeholders
	case placeholders == "":
		message = "its real values go to " + values
	default:
		message = "its placeholders go to " + placeholders + "; its real values go to " + values
	}
	return bulletin.Note{Reason: "UsedBy", Message: message, Gist: message, Lasting: len(all) > 0}
}
