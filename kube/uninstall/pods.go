package uninstall

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"getkloak.io/kloak/kube/annotations"
)

// NameDependents tells a person which pods stop working once the nodes are clean.
func NameDependents(ctx context.Context, client kubernetes.Interface, w io.Writer) error {
	pods, err := dependents(ctx, client)
	if err != nil {
		return fmt.Errorf("listing the pods that hold placeholders: %w", err)
	}
	text := "No pod holds placeholders, so none stops working without Kloak.\n"
	if len(pods) > 0 {
		text = "These pods hold placeholders, and stop working without Kloak:\n" + strings.Join(pods, "") +
			"Create them again once Kloak is gone, and they get the real values. Or install Kloak again.\n"
	}
	_, err = io.WriteString(w, text)
	return err
}

// dependents gives a line for each enabled pod that takes a shadow and has not finished.
func dependents(ctx context.Context, client kubernetes.Interface) (lines []string, _ error) {
	namespaces, err := client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{LabelSelector: annotations.Enabled})
	if err != nil {
		return nil, err
	}
	enabled := sets.New[string]()
	for _, namespace := range namespaces.Items {
		if annotations.NamespaceEnabled(&namespace) {
			enabled.Insert(namespace.Name)
		}
	}
	for options := (metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed", Limit: 250}); ; {
		page, err := client.CoreV1().Pods(corev1.NamespaceAll).List(ctx, options)
		if err != nil {
			return nil, err
		}
		for _, pod := range page.Items {
			if secrets := annotations.BoundSecrets(&pod.Spec); len(secrets) > 0 && annotations.PodEnabled(&pod, enabled.Has(pod.Namespace)) {
				lines = append(lines, fmt.Sprintf("  %s/%s (%s)\n", pod.Namespace, pod.Name, annotations.ListOf(secrets)))
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			slices.Sort(lines)
			return lines, nil
		}
	}
}
