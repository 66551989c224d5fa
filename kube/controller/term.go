package controller

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"getkloak.io/kloak/kube/annotations"
	"getkloak.io/kloak/kube/bulletin"
)

const secretWorkers = 4

// podDelay lets the caches of Secrets and namespaces catch up with that of pods, so that a pod is
// not warned of what was no longer so when it was created.
const podDelay = 2 * time.Second

// term is the state of one spell as the elected writer.
type term struct {
	Options
	metrics *metrics

	javaAgents                                       informers
	secretQueue, podQueue, javaAgentQueue, userQueue workqueue.TypedRateLimitingInterface[cache.ObjectName]
	secretNotices, podNotices                        *notices
	gated                                            gated // only the pod worker's
	users                                            *users
	board                                            *bulletin.Board

	// written has, by a Secret's name, the shadow that pods were last given, with only its
	// placeholders. It lets a shadow that was deleted or edited come back as it was.
	written sync.Map
}

func newTerm(options Options, metrics *metrics) *term {
	queue := func() workqueue.TypedRateLimitingInterface[cache.ObjectName] {
		return workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](20*time.Millisecond, 30*time.Second))
	}
	return &term{
		Options:        options,
		metrics:        metrics,
		javaAgents:     newInformers(options.served, func(namespace string) cache.SharedIndexInformer { return javaAgentInformer(options.Client, namespace) }),
		javaAgentQueue: queue(),
		secretQueue:    queue(),
		podQueue:       queue(),
		secretNotices:  newNotices(options.Recorder, metrics.secrets),
		podNotices:     newNotices(options.Recorder, metrics.pods),
		gated:          gated{},
		userQueue:      queue(),
		users:          newUsers(),
		board:          bulletin.New(options.Client, corev1.EventSource{Component: "kloak-controller"}, options.Log),
	}
}

func (t *term) run(ctx context.Context) {
	var all sync.WaitGroup
	defer all.Wait()
	defer t.secretQueue.ShutDown()
	defer t.podQueue.ShutDown()
	defer t.userQueue.ShutDown()
	defer t.javaAgentQueue.ShutDown()

	if !t.AwaitSynced(ctx) {
		return
	}
	t.secrets.onChange(ctx, t.secretChanged)
	t.pods.onChange(ctx, t.podChanged)
	t.namespaces.onChange(ctx, func(namespace cache.ObjectName, _ any) { t.checkPods(cache.NamespaceIndex, namespace.Name) })
	t.javaAgents.onChange(ctx, func(name cache.ObjectName, _ any) { t.javaAgentQueue.Add(name) })
	t.javaAgents.start(ctx, &all)

	for range secretWorkers {
		all.Go(func() { t.work(ctx, t.secretQueue, t.reconcileSecret) })
	}
	all.Go(func() { t.work(ctx, t.podQueue, t.checkPod) })
	all.Go(func() { t.work(ctx, t.userQueue, t.tellUsers) })
	all.Go(func() { t.board.Run(ctx) })
	// This need not wait for its informer: writing what is already there changes nothing.
	all.Go(func() { t.work(ctx, t.javaAgentQueue, t.reconcileJavaAgent) })
	<-ctx.Done()
}

func (t *term) work(ctx context.Context, queue workqueue.TypedRateLimitingInterface[cache.ObjectName], do func(context.Context, cache.ObjectName) error) {
	for {
		name, closed := queue.Get()
		if closed || ctx.Err() != nil {
			return
		}
		bounded, cancel := context.WithTimeout(ctx, 30*time.Second)
		err := do(bounded, name)
		cancel()
		if err == nil {
			queue.Forget(name)
		} else {
			queue.AddRateLimited(name)
		}
		queue.Done(name)
		if err != nil && !lostRace(err) && ctx.Err() == nil {
			t.metrics.errors.Inc()
			t.Log.Warn("will try again", "object", name.String(), "error", err)
		}
	}
}

// lostRace reports whether an error only means that the object changed after it was read.
func lostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

// isRefusal reports whether the API server has judged a write, for a quota or a policy perhaps.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

func (t *term) secretChanged(name cache.ObjectName, _ any) {
	t.secretQueue.Add(name)
	t.userQueue.AddAfter(name, podDelay)
	if owner, isShadow := annotations.SecretName(name.Name); isShadow {
		t.secretQueue.Add(cache.NewObjectName(name.Namespace, owner))
	}
	t.checkPods(bySecret, name.String())
	t.checkPods(bySecret, annotations.ShadowName(name.String()))
}

func (t *term) podChanged(name cache.ObjectName, object any) {
	pod := object.(*podSummary)
	t.podQueue.AddAfter(name, podDelay)
	t.noteUser(pod)
	if pod.hasJavaAgent {
		t.javaAgentQueue.Add(cache.NewObjectName(name.Namespace, annotations.JavaAgent))
	}
	// The placeholders of a Secret that is gone are remembered until its last pod is gone too.
	for _, reference := range pod.references {
		if owner, isShadow := annotations.SecretName(reference.Name); isShadow && !t.isEnabled(name.Namespace, owner) {
			t.secretQueue.Add(cache.NewObjectName(name.Namespace, owner))
		}
	}
}

func (t *term) checkPods(index, key string) {
	for _, pod := range t.podsBy(index, key) {
		t.podQueue.AddAfter(cache.MetaObjectToName(pod), podDelay)
	}
}

// given gives a Secret's shadow as this term wrote it, or nil.
func (t *term) given(secret cache.ObjectName) *corev1.Secret {
	last, _ := t.written.Load(secret)
	shadow, _ := last.(*corev1.Secret)
	return shadow
}

// lastShadow gives a Secret's shadow as this term wrote it, or else as it is, which may be nil.
func (t *term) lastShadow(secret cache.ObjectName, current metav1.Object) metav1.Object {
	if last := t.given(secret); last != nil {
		return last
	}
	return current
}

func (t *term) isEnabled(namespace, name string) bool {
	shadow := t.lastShadow(cache.NewObjectName(namespace, name), t.Secret(namespace, annotations.ShadowName(name)))
	return annotations.IsProtected(t.Secret(namespace, name), shadow)
}
