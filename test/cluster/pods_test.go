//go:build cluster || node

package cluster

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"getkloak.io/kloak/kube/annotations"
)

// url tells requests apart by their scenario and a tag.
func (s *scenario) url(tag string) string { return s.urlAt(apiHost, tag) }

func (s *scenario) urlAt(host, tag string) string {
	return "https://" + host + "/" + s.namespace + "/" + tag
}

// container runs a command with a Secret's key in $KEY.
func container(name, image, secret string, command ...string) corev1.Container {
	c := corev1.Container{Name: name, Image: image, ImagePullPolicy: corev1.PullNever, Command: command}
	if secret != "" {
		c.Env = []corev1.EnvVar{{Name: "KEY", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: "KEY",
		}}}}
	}
	return c
}

// goClient sends a request as its first act. The flags are those of ./client.
func (s *scenario) goClient(tag, secret string, flags ...string) corev1.Container {
	return container(tag, "static", secret, slices.Concat([]string{"/bin/client", "-pause=" + requestPause}, flags, []string{s.url(tag)})...)
}

// curl sends a request as its first act.
func (s *scenario) curl(tag, secret string) corev1.Container {
	return container(tag, "curl", secret, "curl", "-sS", "-H", "Authorization: Bearer $(KEY)", s.url(tag))
}

func idle(name, secret string) corev1.Container {
	return container(name, "curl", secret, "sleep", "900")
}

// restricted makes a container meet that level of Pod Security.
func restricted(c corev1.Container) corev1.Container {
	c.SecurityContext = &corev1.SecurityContext{
		RunAsUser: new(int64(1000)), RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	return c
}

// enabledPod runs its containers once, and is named after the first.
func enabledPod(containers ...corev1.Container) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: containers[0].Name, Annotations: map[string]string{annotations.Enabled: "true"}},
		Spec: corev1.PodSpec{
			Containers: containers, RestartPolicy: corev1.RestartPolicyNever,
			TerminationGracePeriodSeconds: new(int64(1)), AutomountServiceAccountToken: new(false),
		},
	}
}

func (s *scenario) create(pod *corev1.Pod) *corev1.Pod {
	s.Helper()
	created, err := cluster.Client.CoreV1().Pods(s.namespace).Create(ctx, pod, metav1.CreateOptions{})
	s.must(err)
	return created
}

// createWhenAdmitted tries again while the webhook does not answer, as a pod's controller would.
func (s *scenario) createWhenAdmitted(pod *corev1.Pod) {
	s.Helper()
	s.eventually("the webhook admits pod "+pod.Name, func() bool {
		_, err := cluster.Client.CoreV1().Pods(s.namespace).Create(ctx, pod, metav1.CreateOptions{})
		return err == nil
	})
}

func (s *scenario) awaitRunning(pod *corev1.Pod) {
	s.Helper()
	s.eventually("pod "+pod.Name+" runs", func() bool {
		return !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return !testNode.Container(pod.UID, c.Name).Running })
	})
}

func (s *scenario) pods(namespace, selector string) []corev1.Pod {
	s.Helper()
	list, err := cluster.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	s.must(err)
	return list.Items
}

func (s *scenario) deletePods() {
	s.Helper()
	for _, namespace := range *s.namespaces {
		s.must(cluster.Client.CoreV1().Pods(namespace).DeleteCollection(ctx, metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))}, metav1.ListOptions{}))
	}
	for _, namespace := range *s.namespaces {
		s.eventually("the pods are gone", func() bool { return len(s.pods(namespace, "")) == 0 })
	}
}

// wantEvery waits for some more requests to a URL, and wants a token in all that it ever got.
func (s *scenario) wantEvery(url, token string, atLeast int) {
	s.Helper()
	var tokens []string
	s.eventually(url+" has been requested", func() bool {
		tokens = server.received(url)
		return len(tokens) >= atLeast
	})
	if i := slices.IndexFunc(tokens, func(got string) bool { return got != token }); i >= 0 {
		s.Errorf("request %d of %d to %s had %q, want %q", i+1, len(tokens), url, tokens[i], token)
	}
}

// awaitToken waits until a client that repeats has sent the same token five times in a row.
func (s *scenario) awaitToken(url, token string) {
	s.Helper()
	before := len(server.received(url))
	s.eventually(url+" receives "+token, func() bool {
		tokens := server.received(url)[before:]
		return len(tokens) >= 5 && slices.Equal(tokens[len(tokens)-5:], slices.Repeat([]string{token}, 5))
	})
}

// load is a pod that keeps sending over HTTP/1.1, HTTP/2 and fresh connections with fresh lookups.
type load struct {
	*scenario
	pod  *corev1.Pod
	urls []string
}

func (s *scenario) startLoad(secret secret) load {
	s.Helper()
	// During an upgrade the guest's one processor can leave a client waiting for minutes. With a CPU
	// request, the clients would starve the previous release's agent instead.
	timeout := "-timeout=" + patience.String()
	pod := enabledPod(
		s.goClient("http1", secret.name, timeout, "-repeat", "-http1"),
		s.goClient("http2", secret.name, timeout, "-repeat"),
		s.goClient("fresh", secret.name, timeout, "-repeat", "-fresh"),
	)
	// A lookup waits for that processor too.
	pod.Spec.DNSConfig = &corev1.PodDNSConfig{Options: []corev1.PodDNSConfigOption{{Name: "timeout", Value: new("60")}}}
	l := load{scenario: s, urls: []string{s.url("http1"), s.url("http2"), s.url("fresh")}, pod: s.create(pod)}
	l.wantUndisturbed(secret.value)
	return l
}

// wantUndisturbed wants the load to be going on, with no request ever failed or unswapped.
func (l load) wantUndisturbed(value string) {
	l.Helper()
	for i, url := range l.urls {
		l.wantEvery(url, value, len(server.received(url))+5)
		if output := testNode.Container(l.pod.UID, l.pod.Spec.Containers[i].Name).Output; strings.Contains(output, "failed") {
			l.Errorf("requests to %s failed:\n%s", url, output)
		}
	}
}

func (l load) awaitAll(token string) {
	l.Helper()
	for _, url := range l.urls {
		l.awaitToken(url, token)
	}
}
