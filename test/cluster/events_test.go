//go:build cluster

package cluster

import (
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"getkloak.io/kloak/kube/annotations"
)

// owner may read one namespace, and nothing else.
type owner struct {
	*scenario
	mu     sync.Mutex
	writes map[string]int // of the agent's events, by pod
}

func (s *scenario) newOwner() *owner {
	s.Helper()
	s.kubectl("", "create", "role", "owner", "--verb=get,list", "--resource=pods,events,secrets")
	s.kubectl("", "create", "rolebinding", "owner", "--role=owner", "--user=owner")
	if _, err := cluster.Run("", "kubectl", "--as=owner", "get", "pods", "--namespace", kloakNamespace); err == nil {
		s.Fatal("the owner can read Kloak's namespace")
	}
	watch, err := cluster.Client.CoreV1().Events(s.namespace).Watch(ctx, metav1.ListOptions{FieldSelector: "source=kloak-agent"})
	s.must(err)
	s.Cleanup(watch.Stop)
	o := &owner{scenario: s, writes: map[string]int{}}
	go func() {
		for change := range watch.ResultChan() {
			if event, ok := change.Object.(*corev1.Event); ok {
				o.mu.Lock()
				o.writes[event.InvolvedObject.Name]++
				o.mu.Unlock()
			}
		}
	}()
	return o
}

// reads waits until the events that kubectl prints have every text, and returns them.
func (o *owner) reads(command string, texts ...string) (events string) {
	o.Helper()
	defer func() { o.Logf("kubectl %s:%s", command, events) }()
	o.eventually(fmt.Sprintf("kubectl %s shows %q", command, texts), func() bool {
		output := o.kubectl("", append(strings.Fields(command), "--as=owner")...)
		events = output[max(strings.Index(output, "\nEvents:"), 0):]
		for _, text := range texts {
			if !strings.Contains(events, text) {
				time.Sleep(time.Second) // kubectl is costly
				return false
			}
		}
		return true
	})
	return events
}

func (o *owner) wantWrites(pod string, most int) {
	o.Helper()
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.Logf("pod %s: %d writes", pod, o.writes[pod]); o.writes[pod] < 1 || o.writes[pod] > most {
		o.Errorf("the events of pod %s were written %d times, want 1 to %d", pod, o.writes[pod], most)
	}
}

// inURL sends its key in the query, and in no header.
func (s *scenario) inURL(tag, secret string, flags ...string) corev1.Container {
	c := s.goClient(tag, secret, flags...)
	c.Env[0].Name = "TOKEN"
	c.Command[len(c.Command)-1] += "?key=$(TOKEN)"
	return c
}

func TestAnOwnerSeesWhetherEachSecretIsSwapped(t *testing.T) {
	s := newScenario(t)
	o := s.newOwner()
	good, maps, typo := s.secret("good"), s.secret("maps"), s.secret("typo")
	s.kubectl("", "annotate", "--overwrite", "secret", typo.name, annotations.Hosts+"=api.exmaple.test")

	alias := enabledPod(s.goClient("alias", good.name, "-repeat", "-fresh", "-pause=1s"))
	alias.Spec.HostAliases = []corev1.HostAlias{{IP: otherAddress, Hostnames: []string{apiHost}}}
	s.create(enabledPod(s.inURL("mixed", maps.name, "-repeat", "-http1"), s.goClient("works", good.name, "-repeat")))
	s.eventually("a request has failed", func() bool { return len(server.received(s.url("mixed"))) > 0 })
	failed := time.Now()
	s.create(enabledPod(s.goClient("healthy", good.name, "-repeat")))
	s.create(enabledPod(idle("idle", good.name)))
	s.create(enabledPod(s.goClient("mistyped", typo.name, "-repeat")))
	s.create(alias)

	s.awaitEvent("mixed", "NotSwapped", "maps/KEY")
	if t.Logf("told %s after the first failed request", time.Since(failed)); time.Since(failed) > 30*time.Second {
		t.Error("that is over 30 s")
	}
	o.reads("describe pod mixed", "Warning", "Secret maps/KEY is not swapped (in_url)", annotations.In, "Secret good/KEY was swapped")
	o.reads("describe pod mistyped", "Warning", "Secret typo/KEY is not swapped", apiHost, annotations.Hosts)
	o.reads("describe pod alias", "Warning", "Secret good/KEY is not swapped", "hostAliases")
	agent := s.awaitAgent()
	s.awaitMetric(agent, "kloak_agent_pods_not_swapped", 3)
	o.reads("events --for secret/good", "UsedBy", "Pod alias, Pod healthy, Pod idle, Pod mixed")

	s.kubectl("", "annotate", "secret", maps.name, annotations.In+"=url")
	for pod, text := range map[string]string{
		"healthy": "Secret good/KEY was swapped", "idle": "Secret good/KEY has had no recent swap", "mixed": "Secrets good/KEY, maps/KEY were swapped",
	} {
		if strings.Contains(o.reads("describe pod "+pod, text), "Warning") {
			t.Errorf("pod %s has a warning", pod)
		}
	}

	// This pod ends before the agent has told of it.
	unseen := s.create(enabledPod(s.goClient("unseen", typo.name, "-repeat")))
	s.eventually("its request has failed", func() bool { return len(server.received(s.url("unseen"))) > 0 })
	s.signal(agent, syscall.SIGSTOP)
	s.must(syscall.Kill(testNode.Container(unseen.UID, "unseen").PID, syscall.SIGKILL))
	s.kubectl("", "wait", "--for=jsonpath={.status.phase}=Failed", "pod/unseen", "--timeout="+patience.String())

	// The next agent tells of that one, and goes on with the others' events.
	s.signal(agent, syscall.SIGKILL)
	o.reads("describe pod unseen", "Secret typo/KEY is not swapped")
	s.awaitMetric(agent, "kloak_agent_pods_not_swapped", 2)
	s.kubectl("", "delete", "secret", typo.name)
	if events := o.reads("describe pod mistyped", "Warning", "Secret typo is not swapped (secret_gone)"); strings.Contains(events, "typo/KEY") {
		t.Error("the earlier agent's event is still there")
	}
	o.wantWrites("healthy", 1)
	o.wantWrites("idle", 1)
	o.wantWrites("mixed", 5)
}

func TestAJobThatEndsAtOnceLeavesItsEvent(t *testing.T) {
	s := newScenario(t)
	o := s.newOwner()
	key := s.secret("key")
	agent := s.awaitAgent()
	const ended = "kloak_agent_pods_ended_not_swapped_total"
	before := metric(agent, ended)

	pod := enabledPod(s.inURL("nightly", key.name))
	_, err := cluster.Client.BatchV1().CronJobs(s.namespace).Create(ctx, &batchv1.CronJob{
		ObjectMeta: metav1.ObjectMeta{Name: "nightly"},
		Spec: batchv1.CronJobSpec{Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: pod.Annotations}, Spec: pod.Spec},
		}}},
	}, metav1.CreateOptions{})
	s.must(err)
	// The cluster has no controller for CronJobs. It would give this name.
	job := fmt.Sprint("nightly-", time.Now().Unix()/60)
	s.kubectl("", "create", "job", job, "--from=cronjob/nightly")
	s.create(enabledPod(s.goClient("brief", key.name)))
	both := enabledPod(s.goClient("both", key.name))
	both.Spec.InitContainers = []corev1.Container{s.inURL("first", key.name)}
	s.create(both)
	s.kubectl("", "wait", "--for=condition=Complete", "job/"+job, "--timeout="+patience.String())

	name := s.pods(s.namespace, batchv1.JobNameLabel+"="+job)[0].Name
	o.reads("describe pod "+name, "Warning", "Secret key/KEY is not swapped (in_url)", annotations.In)
	if strings.Contains(o.reads("describe pod brief", "Secret key/KEY was swapped"), "Warning") {
		t.Error("the pod that works has a warning")
	}
	o.reads("describe pod both", "Secret key/KEY is not swapped (in_url)", "Other requests have been swapped")
	o.reads("events --for secret/key", "CronJob nightly")
	s.awaitMetric(agent, ended, before+2)
	o.wantWrites(name, 1)
	o.wantWrites("brief", 1)
}
