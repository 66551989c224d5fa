package certificate

import (
	"bytes"
	"context"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// configuration is a mutating or validating webhook configuration, as it was read.
type configuration struct {
	clients []*admissionv1.WebhookClientConfig
	update  func() error
}

func (c configuration) trust(bundle []byte) error {
	changed := false
	for _, client := range c.clients {
		changed = changed || !bytes.Equal(client.CABundle, bundle)
		client.CABundle = bundle
	}
	if !changed {
		return nil
	}
	return c.update()
}

// configurations leaves out one that does not exist: it is seen to when it appears.
func (k *Keeper) configurations(ctx context.Context) ([]configuration, error) {
	api := k.options.Client.AdmissionregistrationV1()
	mutating, err := readConfiguration(ctx, api.MutatingWebhookConfigurations(), k.options.Configuration,
		func(c *admissionv1.MutatingWebhookConfiguration) (clients []*admissionv1.WebhookClientConfig) {
			for i := range c.Webhooks {
				clients = append(clients, &c.Webhooks[i].ClientConfig)
			}
			return clients
		})
	if err != nil {
		return nil, err
	}
	validating, err := readConfiguration(ctx, api.ValidatingWebhookConfigurations(), k.options.Configuration,
		func(c *admissionv1.ValidatingWebhookConfiguration) (clients []*admissionv1.WebhookClientConfig) {
			for i := range c.Webhooks {
				clients = append(clients, &c.Webhooks[i].ClientConfig)
			}
			return clients
		})
	return []configuration{mutating, validating}, err
}

type objects[T any] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

func readConfiguration[T any](ctx context.Context, api objects[T], name string, clients func(T) []*admissionv1.WebhookClientConfig) (configuration, error) {
	object, err := api.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return configuration{}, nil
	}
	if err != nil {
		return configuration{}, err
	}
	return configuration{clients(object), func() error {
		_, err := api.Update(ctx, object, metav1.UpdateOptions{})
		return err
	}}, nil
}

// watch signals each change to the Secret or a configuration, such as a tool wiping the bundle.
func (k *Keeper) watch(ctx context.Context) <-chan struct{} {
	changed := make(chan struct{}, 1)
	signal := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	follow := func(client cache.Getter, resource, namespace, name string, kind runtime.Object) {
		_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ListerWatcher: cache.NewListWatchFromClient(client, resource, namespace, fields.OneTermEqualSelector("metadata.name", name)),
			ObjectType:    kind,
			Handler:       cache.ResourceEventHandlerFuncs{AddFunc: signal, DeleteFunc: signal, UpdateFunc: func(_, o any) { signal(o) }},
		})
		go informer.RunWithContext(ctx)
	}
	admission := k.options.Client.AdmissionregistrationV1().RESTClient()
	follow(admission, "mutatingwebhookconfigurations", "", k.options.Configuration, &admissionv1.MutatingWebhookConfiguration{})
	follow(admission, "validatingwebhookconfigurations", "", k.options.Configuration, &admissionv1.ValidatingWebhookConfiguration{})
	follow(k.options.Client.CoreV1().RESTClient(), "secrets", k.options.Namespace, k.options.Service, &corev1.Secret{})
	return changed
}
