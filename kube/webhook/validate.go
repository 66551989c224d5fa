package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"getkloak.io/kloak/kube/annotations"
)

// validate lets every update pass that changes nothing of Kloak's. Otherwise a fault that got in
// while the webhook was down would block other controllers, and with a finalizer even deletion.
func (w *webhooks) validate(ctx context.Context, request *admissionv1.AdmissionRequest) (v verdict, err error) {
	switch request.Kind.Kind {
	case "Secret":
		return w.validateSecret(ctx, request)
	case "Pod":
		return w.validatePod(ctx, request)
	}
	namespace, old, err := decode[corev1.Namespace](request)
	if err != nil || old != nil && sameMarks(namespace, old) {
		return v, err
	}
	return v, annotations.CheckNamespace(namespace)
}

// validatePod sees a pod after it has been mutated.
func (w *webhooks) validatePod(ctx context.Context, request *admissionv1.AdmissionRequest) (v verdict, err error) {
	pod, old, err := decode[corev1.Pod](request)
	if err != nil || old != nil && sameMarks(pod, old) {
		return v, err
	}
	if old != nil && annotations.PodEnabled(pod, false) && !annotations.PodEnabled(old, false) {
		v.warnings = append(v.warnings, "a pod keeps the Secrets and capabilities that it was created with: put "+
			annotations.Enabled+" in its manifest or template, and create it again")
	}
	if annotations.WantsJavaAgent(pod) && !annotations.HasJavaAgent(&pod.Spec) {
		v.warnings = append(v.warnings, "this pod gets no Java agent: it must have "+annotations.Java+" and be enabled when it is created")
	}
	if err := annotations.CheckPod(pod); err != nil || old != nil || !annotations.PodEnabled(pod, false) {
		return v, err
	}
	return v, w.checkMutated(ctx, request.Namespace, pod)
}

// checkMutated refuses a new pod that would get real values although it is enabled. The API server
// does not go back to a webhook that it has passed over, and calls none more than twice.
func (w *webhooks) checkMutated(ctx context.Context, namespace string, pod *corev1.Pod) error {
	// The mutating webhook has judged the shadows, and a look-up that fails proves nothing.
	references := slices.DeleteFunc(annotations.References(&pod.Spec), func(r annotations.Reference) bool { return !annotations.CanHaveShadow(r.Name) })
	var again verdict
	if _ = w.pointAtShadows(ctx, &again, namespace, references, false); len(again.patch) == 0 {
		return nil
	}
	return fmt.Errorf("this pod would get real values through %s, since another webhook changed it after Kloak's: "+
		"put %s in its own manifest or template, or name the shadow there", again.patch[0].Path, annotations.Enabled)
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
