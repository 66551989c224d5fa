package webhook

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/metadata"
)

// Serve answers over TLS until ctx ends, and for the drain time after: a Service goes on sending
// requests to a pod for a moment once it has been told to stop.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, config *tls.Config, drain time.Duration) error {
	server := &http.Server{Handler: handler, TLSConfig: config, ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.ServeTLS(listener, "", "") }()

	select {
	case err := <-failed:
		return fmt.Errorf("serving the webhooks: %w", err)
	case <-ctx.Done():
	}
	time.Sleep(drain)
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	return server.Shutdown(finishing)
}

// LiveSecrets is Options.Secret for a cluster. It asks the API server for metadata alone.
func LiveSecrets(client metadata.Interface) func(ctx context.Context, namespace, name string) (metav1.Object, error) {
	secrets := client.Resource(corev1.SchemeGroupVersion.WithResource("secrets"))
	return func(ctx context.Context, namespace, name string) (metav1.Object, error) {
		// A pod is validated only after it has been mutated.
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return nil, nil
		}
		secret, err := secrets.Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		return secret, nil
	}
}
