package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"getkloak.io/kloak/kube/annotations"
)

// validate lets every update pass that changes nothing of Kloak's. Otherwise a fault that got in
// while the webhook was down would block other controllers, and with a finalizer even deletion.
func (w *webhooks) validate(ctx context.Context, request *admissionv1.AdmissionRequest) (v verdict, err error) {
	if request.Kind.Kind == "Secret" {
		return w.validateSecret(ctx, request)
	}
	object, old, err := decode[metav1.PartialObjectMetadata](request)
	if err != nil || old != nil && sameMarks(object, old) {
		return v, err
	}
	if request.Kind.Kind == "Namespace" {
		return v, annotations.CheckNamespace(object)
	}
	if old != nil && annotations.PodEnabled(object, false) && !annotations.PodEnabled(old, false) {
		v.warnings = append(v.warnings, "a pod keeps the Secrets and capabilities that it was created with: put "+
			annotations.Enabled+" in its manifest or template, and create it again")
	}
	return v, annotations.CheckPod(object)
}

func (w *webhooks) validateSecret(ctx context.Context, request *admissionv1.AdmissionRequest) (v verdict, err error) {
	secret, old, err := decode[corev1.Secret](request)
	if err != nil || old != nil && sameMarks(secret, old) && maps.EqualFunc(secret.Data, old.Data, bytes.Equal) {
		return v, err
	}
	if !annotations.SecretEnabled(secret) {
		if secret.Annotations[annotations.Hosts] != "" && secret.Annotations[annotations.Enabled]+secret.Labels[annotations.Enabled] == "" {
			v.warnings = append(v.warnings, fmt.Sprintf(`pods get this Secret's real values until it has %s: "true"`, annotations.Enabled))
		}
		return v, annotations.CheckSecret(secret)
	}

	protection, err := annotations.ReadSecret(secret, w.Defaults)
	if err != nil {
		return v, err
	}
	for _, warning := range protection.Warnings {
		v.warnings = append(v.warnings, warning.Message)
	}
	// A look-up that fails must not hold up a rotation. The controller checks this too.
	if err := w.checkShadowName(ctx, request.Namespace, secret.Name); !errors.As(err, &unavailable{}) {
		return v, err
	}
	return v, nil
}

func sameMarks(a, b metav1.Object) bool {
	return maps.Equal(annotations.Only(a.GetLabels()), annotations.Only(b.GetLabels())) &&
		maps.Equal(annotations.Only(a.GetAnnotations()), annotations.Only(b.GetAnnotations()))
}
