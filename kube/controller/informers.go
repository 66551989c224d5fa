package controller

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"getkloak.io/kloak/kube/annotations"
)

// bySecret indexes pods by namespace/name of each Secret that they refer to.
const bySecret = "secret"

// metadataInformer follows every object of a kind. No selector can match an annotation, so this
// is how enabled Secrets are found without receiving the others' data.
func metadataInformer(client metadata.Interface, resource string, resync time.Duration) cache.SharedIndexInformer {
	objects := client.Resource(corev1.SchemeGroupVersion.WithResource(resource))
	source := listWatch(client, "", objects.List, objects.Watch)
	informer := cache.NewSharedIndexInformer(source, &metav1.PartialObjectMetadata{}, resync, nil)
	_ = informer.SetTransform(func(object any) (any, error) { // fails only once started
		if partial, ok := object.(*metav1.PartialObjectMetadata); ok {
			partial.ObjectMeta = essentials(partial)
		}
		return object, nil
	})
	return informer
}

// podInformer follows the pods that have not finished, and keeps a summary of each.
func podInformer(client kubernetes.Interface) cache.SharedIndexInformer {
	pods := client.CoreV1().Pods("")
	source := listWatch(client, "status.phase!=Succeeded,status.phase!=Failed", pods.List, pods.Watch)
	informer := cache.NewSharedIndexInformer(source, &corev1.Pod{}, 0, cache.Indexers{
		cache.NamespaceIndex: cache.MetaNamespaceIndexFunc,
		bySecret: func(object any) (keys []string, _ error) {
			pod := object.(*podSummary)
			for _, reference := range pod.references {
				keys = append(keys, pod.Namespace+"/"+reference.Name)
			}
			return keys, nil
		},
	})
	_ = informer.SetTransform(func(object any) (any, error) { // fails only once started
		if pod, ok := object.(*corev1.Pod); ok {
			return summarize(pod), nil
		}
		return object, nil
	})
	return informer
}

func listWatch[List runtime.Object](client any, fields string,
	list func(context.Context, metav1.ListOptions) (List, error),
	follow func(context.Context, metav1.ListOptions) (watch.Interface, error),
) cache.ListerWatcher {
	return cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = fields
			return list(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = fields
			return follow(ctx, options)
		},
	}, client)
}

// essentials leaves out others' labels and annotations, which may hold a Secret's values.
func essentials(object metav1.Object) metav1.ObjectMeta {
	kept := metav1.ObjectMeta{
		Namespace:         object.GetNamespace(),
		Name:              object.GetName(),
		UID:               object.GetUID(),
		ResourceVersion:   object.GetResourceVersion(),
		DeletionTimestamp: object.GetDeletionTimestamp(),
		Labels:            annotations.Only(object.GetLabels()),
		Annotations:       annotations.Only(object.GetAnnotations()),
	}
	if _, mayBeShadow := annotations.SecretName(kept.Name); mayBeShadow {
		kept.OwnerReferences = object.GetOwnerReferences()
	}
	return kept
}

// onChange calls changed for each object that is added, updated or deleted.
func onChange(informer cache.SharedIndexInformer, changed func(cache.ObjectName, any)) {
	handle := func(object any) {
		if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = missed.Obj
		}
		if named, ok := object.(metav1.Object); ok {
			changed(cache.MetaObjectToName(named), object)
		}
	}
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{ // fails only once stopped
		AddFunc:    handle,
		UpdateFunc: func(_, object any) { handle(object) },
		DeleteFunc: handle,
	})
}

// cached returns nil for an object that the informer does not have.
func cached(informer cache.SharedIndexInformer, name cache.ObjectName) metav1.Object {
	object, _, _ := informer.GetStore().GetByKey(name.String())
	found, _ := object.(metav1.Object)
	return found
}
