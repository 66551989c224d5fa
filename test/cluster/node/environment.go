package node

import (
	"context"
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"getkloak.io/kloak/test/cluster/controlplane"
	"getkloak.io/kloak/test/cluster/machine"
)

type environment map[string]string

var variableReference = regexp.MustCompile(`\$\(\w+\)`)

func (e environment) expand(text string) string {
	return variableReference.ReplaceAllStringFunc(text, func(reference string) string {
		if value, found := e[reference[2:len(reference)-1]]; found {
			return value
		}
		return reference
	})
}

func (p *pod) environment(ctx context.Context, container *corev1.Container) (environment, error) {
	env := environment{"KUBERNETES_SERVICE_HOST": controlplane.ServiceAddress, "KUBERNETES_SERVICE_PORT": "443", "HOSTNAME": p.first.Name}
	for _, source := range container.EnvFrom {
		var data files
		var err error
		if source.SecretRef != nil {
			data, err = p.secret(ctx, source.SecretRef.Name, source.SecretRef.Optional)
		} else {
			data, _, err = p.configMap(ctx, source.ConfigMapRef.Name)
		}
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			env[source.Prefix+key] = string(value)
		}
	}
	for _, variable := range container.Env {
		var err error
		switch from := variable.ValueFrom; {
		case from == nil:
			env[variable.Name] = env.expand(variable.Value)
		case from.FieldRef != nil:
			env[variable.Name], err = p.field(from.FieldRef.FieldPath)
		case from.SecretKeyRef != nil:
			var data map[string][]byte
			data, err = p.secret(ctx, from.SecretKeyRef.Name, from.SecretKeyRef.Optional)
			// As in the kubelet, an optional key that is absent sets nothing.
			if value, found := data[from.SecretKeyRef.Key]; found {
				env[variable.Name] = string(value)
			}
		default:
			err = fmt.Errorf("the test node cannot fill in %s", variable.Name)
		}
		if err != nil {
			return nil, err
		}
	}
	return env, nil
}

func (p *pod) field(path string) (string, error) {
	value, found := map[string]string{
		"metadata.name":      p.first.Name,
		"metadata.namespace": p.first.Namespace,
		"metadata.uid":       string(p.first.UID),
		"spec.nodeName":      Name,
		"status.hostIP":      machine.Address,
		"status.podIP":       p.sandbox.address,
	}[path]
	if !found {
		return "", fmt.Errorf("the test node does not know the field %s", path)
	}
	return value, nil
}

func (p *pod) secret(ctx context.Context, name string, optional *bool) (map[string][]byte, error) {
	secret, err := p.node.client.CoreV1().Secrets(p.first.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && ptr.Deref(optional, false) {
		return nil, nil
	}
	return secret.Data, err
}
