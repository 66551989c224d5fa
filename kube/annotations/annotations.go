// Package annotations says what Kloak's labels and annotations mean: which pods and Secrets take
// part, what a Secret's policy is, and how its shadow is named and made. It does no I/O, so that
// the agent, the controller and the webhooks cannot disagree.
package annotations

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Prefix starts every key of Kloak's.
const Prefix = "getkloak.io/"

// The keys that users write.
const (
	Enabled    = Prefix + "enabled"
	Hosts      = Prefix + "hosts"
	Port       = Prefix + "port"
	In         = Prefix + "in"
	Keys       = Prefix + "keys"
	KeepPrefix = Prefix + "keep-prefix"
	Match      = Prefix + "match"
	MaxLength  = Prefix + "max-length"
	Allow      = Prefix + "allow"
	Mask       = Prefix + "mask"
	VirtualIP  = Prefix + "virtual-ip"
	Java       = Prefix + "java"
)

// The keys that Kloak writes.
const (
	// Managed is the label that marks what Kloak has made: a shadow, or the Java agent's ConfigMap.
	Managed = Prefix + "managed"
	// Owner is the label that names a shadow's Secret, shortened to fit a label.
	Owner = Prefix + "owner"
	// Placeholders is the annotation that lists the keys of a shadow that hold placeholders.
	Placeholders = Prefix + "placeholders"
	// Credentials is the annotation in which a shadow says which placeholders its texts have, as JSON.
	Credentials = Prefix + "credentials"
	// LastPolicy is the annotation in which a shadow keeps its Secret's policy annotations, as JSON.
	LastPolicy = Prefix + "last-policy"
	// Removed is the annotation that names a capability which a pod asked for and did not get.
	Removed = Prefix + "removed-capability"
)

// SecretEnabled reports whether pods must be kept from a Secret's values. Doubt counts as yes: a
// switch that is neither "true" nor "false", or a misspelt key in its place, must not hand a pod
// the real value. ReadSecret then says what is wrong.
func SecretEnabled(secret metav1.Object) bool {
	if on, set := enabledSwitch(secret); set {
		return on
	}
	return secretKeys.check(secret) != nil
}

// PodEnabled reports whether a pod takes part, by its own word or else by its namespace's.
func PodEnabled(pod metav1.Object, namespaceEnabled bool) bool {
	if on, set := enabledSwitch(pod); set {
		return on
	}
	return namespaceEnabled
}

// OptsOut reports whether a pod, or a pod's template, asks for real values on purpose.
func OptsOut(pod metav1.Object) bool { return !PodEnabled(pod, true) }

// NamespaceEnabled reports whether a namespace's label opts its pods in. It knows the same three
// spellings of "false" as the chart's selector, which cannot ignore case.
func NamespaceEnabled(namespace metav1.Object) bool {
	value, set := namespace.GetLabels()[Enabled]
	return set && value != "false" && value != "False" && value != "FALSE"
}

// NoVirtualIP reports whether a pod asks that its DNS answers be learned but not rewritten.
func NoVirtualIP(pod metav1.Object) bool { return switchSays(pod, VirtualIP, "false") }

// Essentials leaves out others' labels and annotations, which may hold a Secret's values.
func Essentials(object metav1.Object) metav1.ObjectMeta {
	kept := metav1.ObjectMeta{
		Namespace:         object.GetNamespace(),
		Name:              object.GetName(),
		UID:               object.GetUID(),
		ResourceVersion:   object.GetResourceVersion(),
		DeletionTimestamp: object.GetDeletionTimestamp(),
		Labels:            Only(object.GetLabels()),
		Annotations:       Only(object.GetAnnotations()),
	}
	if _, mayBeShadow := SecretName(kept.Name); mayBeShadow {
		kept.OwnerReferences = object.GetOwnerReferences()
	}
	return kept
}

func switchSays(object metav1.Object, key, word string) bool {
	return says(object.GetAnnotations()[key], word) || says(object.GetLabels()[key], word)
}

// enabledSwitch reads Enabled as a label and as an annotation. It is off only if all say so. The
// chart's match conditions repeat this rule in CEL.
func enabledSwitch(object metav1.Object) (on, set bool) {
	for _, entries := range []map[string]string{object.GetLabels(), object.GetAnnotations()} {
		if value, found := entries[Enabled]; found {
			set = true
			on = on || !says(value, "false")
		}
	}
	return on, set
}

func says(value, word string) bool {
	return strings.EqualFold(strings.TrimSpace(value), word)
}
