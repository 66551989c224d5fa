package controller

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"getkloak.io/kloak/kube/annotations"
)

const secretWorkers = 4

// podDelay lets the caches of Secrets and namespaces catch up with that of pods, so that a pod is
// not warned of what was no longer so when it was created.
const podDelay = 2 * time.Second

// term is the state of one spell as the elected writer.
type term struct {
	Options
	metrics *metrics

	secrets, namespaces, pods, javaAgents cache.SharedIndexInformer
	secretQueue, podQueue, javaAgentQueue workqueue.TypedRateLimitingInterface[cache.ObjectName]
	secretNotices, podNotices             *notices

	// placeholders has, by a Secret's name, a map[string][]byte of what pods were last given. It
	// lets a shadow that was deleted or edited come back as it was.
	placeholders sync.Map
}

func newTerm(options Options, metrics *metrics) *term {
	queue := func() workqueue.TypedRateLimitingInterface[cache.ObjectName] {
		return workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](20*time.Millisecond, 30*time.Second))
	}
	return &term{
		Options:        options,
		metrics:        metrics,
		secrets:        metadataInformer(options.Metadata, "secrets", options.ResyncPeriod),
		namespaces:     metadataInformer(options.Metadata, "namespaces", 0),
		pods:           podInformer(options.Client),
		javaAgents:     javaAgentInformer(options.Client),
		javaAgentQueue: queue(),
		secretQueue:    queue(),
		podQueue:       queue(),
		secretNotices:  newNotices(options.Recorder, metrics.secrets),
		podNotices:     newNotices(options.Recorder, metrics.pods),
	}
}

func (t *term) run(ctx context.Context) {
	var all sync.WaitGroup
	defer all.Wait()
	defer t.secretQueue.ShutDown()
	defer t.podQueue.ShutDown()
	defer t.javaAgentQueue.ShutDown()

	onChange(t.secrets, t.secretChanged)
	onChange(t.pods, t.podChanged)
	onChange(t.namespaces, func(namespace cache.ObjectName, _ any) { t.checkPods(cache.NamespaceIndex, namespace.Name) })
	onChange(t.javaAgents, func(name cache.ObjectName, _ any) { t.javaAgentQueue.Add(name) })
	for _, informer := range []cache.SharedIndexInformer{t.secrets, t.namespaces, t.pods, t.javaAgents} {
		all.Go(func() { informer.RunWithContext(ctx) })
	}
	if !cache.WaitForCacheSync(ctx.Done(), t.secrets.HasSynced, t.namespaces.HasSynced, t.pods.HasSynced) {
		return
	}

	for range secretWorkers {
		all.Go(func() { t.work(ctx, t.secretQueue, t.reconcileSecret) })
	}
	all.Go(func() { t.work(ctx, t.podQueue, t.checkPod) })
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
	if owner, isShadow := annotations.SecretName(name.Name); isShadow {
		t.secretQueue.Add(cache.NewObjectName(name.Namespace, owner))
	}
	t.checkPods(bySecret, name.String())
	t.checkPods(bySecret, annotations.ShadowName(name.String()))
}

func (t *term) podChanged(name cache.ObjectName, object any) {
	pod := object.(*podSummary)
	t.podQueue.AddAfter(name, podDelay)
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

func (t *term) podsBy(index, key string) []*podSummary {
	objects, _ := t.pods.GetIndexer().ByIndex(index, key) // fails only for an unknown index
	pods := make([]*podSummary, len(objects))
	for i, object := range objects {
		pods[i] = object.(*podSummary)
	}
	return pods
}

func (t *term) cachedSecret(namespace, name string) metav1.Object {
	return cached(t.secrets, cache.NewObjectName(namespace, name))
}

func (t *term) isEnabled(namespace, name string) bool {
	secret := t.cachedSecret(namespace, name)
	return secret != nil && annotations.SecretEnabled(secret)
}
