//go:build cluster

package control

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func (s space) awaitUsers(secret, want string) {
	s.Helper()
	check(s.T, poll(func() error {
		if got := s.events("reason=UsedBy,involvedObject.name=" + secret); got != want+"\n" {
			return fmt.Errorf("Secret %s says %q, want %q", secret, got, want)
		}
		return nil
	}))
}

func TestASecretShowsWhichWorkloadsUseIt(t *testing.T) {
	s := newSpace(t, nil)
	s.apply(secret("stripe", protect, "key: "+value), secret("plain", "", "key: other"), secret("other", protect, "key: "+value+"2"))
	s.secretWhen("stripe-kloak", nil)
	template := `template: {metadata: {labels: {app: shop}, ` + optIn + `}, spec: {` + taking("stripe", "key")
	s.apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {replicas: 2, selector: {matchLabels: {app: shop}}, `+template+`}}}}`,
		`{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly}, spec: {schedule: "@daily", jobTemplate: {spec: {`+template+`, restartPolicy: Never}}}}}}`,
		pod("migration", optOut, taking("stripe", "key")), pod("unprotected", "", taking("plain", "key")), pod("stranger", optIn, taking("other", "key")))
	// The cluster has no controller for CronJobs. It would give this name.
	job := fmt.Sprint("nightly-", time.Now().Unix()/60)
	s.kubectl("create", "job", job, "--from=cronjob/nightly")
	s.awaitUsers("stripe", "its placeholders go to CronJob nightly, Deployment shop; its real values go to Pod migration")
	s.awaitUsers("other", "its placeholders go to Pod stranger")
	dependents, err := cluster.Run("", kloakd, "dependents")
	check(t, err)
	if !strings.Contains(dependents, s.name+"/stranger (other)") || strings.Contains(dependents, s.name+"/migration") {
		t.Errorf("kloakd dependents prints %s", dependents)
	}

	s.kubectl("delete", "job/"+job, "deployment/shop", "pod/migration", "pod/stranger")
	s.awaitUsers("stripe", "its placeholders go to CronJob nightly")
	s.awaitUsers("other", "no pod uses it")
	if messages := s.events("involvedObject.name=plain"); messages != "" {
		t.Errorf("a Secret that is not protected has events: %s", messages)
	}
}

func TestANodeCannotRewriteTheEventsOfAnother(t *testing.T) {
	s := newSpace(t, nil)
	write := func(node, verb, name string) (err error) {
		config := rest.AnonymousClientConfig(cluster.Config)
		config.BearerToken = tokenOn(t, node, "kloak-agent")
		events := kubernetes.NewForConfigOrDie(config).CoreV1().Events(s.name)
		if verb == "patch" {
			_, err = events.Patch(t.Context(), name, types.MergePatchType, []byte(`{"message": "by `+node+`"}`), metav1.PatchOptions{})
		} else {
			_, err = events.Create(t.Context(), &corev1.Event{
				ObjectMeta: metav1.ObjectMeta{Name: name}, InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: s.name, Name: "app"},
			}, metav1.CreateOptions{})
		}
		return err
	}
	const prefix = "kloak.0123456789abcdef"
	for _, tt := range []struct {
		node, verb, name string
		isAllowed        bool
	}{
		{"b", "create", prefix + ".a.b", false},
		{"a.b", "create", prefix + ".a.b", true},
		{"a.b", "patch", prefix + ".a.b", true},
		{"b", "patch", prefix + ".a.b", false},
		{"b", "create", prefix, false}, // the controller's
		{"b", "create", "kloak-agent.1234", true},
	} {
		if err := write(tt.node, tt.verb, tt.name); tt.isAllowed != (err == nil) || err != nil && !strings.Contains(err.Error(), "only its own node's events") {
			t.Errorf("%+v: %v", tt, err)
		}
	}
}
