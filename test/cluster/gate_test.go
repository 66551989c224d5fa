//go:build cluster

package cluster

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/kube/annotations"
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/maps"
)

// wantAtGate waits until the pod's owner has been told that it waits, and wants nothing sent so far.
func (s *scenario) wantAtGate(pod string) {
	s.Helper()
	s.awaitEvent(pod, "WaitingForAgent", "check that the agent runs")
	if described := s.kubectl("", "describe", "pod", pod); !strings.Contains(described, annotations.Gate) {
		s.Errorf("the pod's description does not name the gate:\n%s", described)
	}
	if tokens := server.received(s.url(pod)); len(tokens) > 0 {
		s.Errorf("pod %s has sent %q", pod, tokens)
	}
}

func TestAPodWaitsUntilItsSecretCanBeBound(t *testing.T) {
	s := newScenario(t)
	key := s.secret("key")
	// A fault gets in while the controller is down.
	s.withoutController(func() { s.kubectl("", "annotate", "secret", key.name, annotations.Port+"=none") })
	s.createWhenAdmitted(enabledPod(s.curl("app", key.name)))
	s.awaitEvent("app", "SecretNotBound", annotations.Port)
	s.wantAtGate("app")
	waiting := func() (count float64) {
		for _, replica := range s.pods(kloakNamespace, "app.kubernetes.io/component=controller") {
			count = max(count, metric(replica, `kloak_controller_pods{state="waiting"}`))
		}
		return count
	}
	s.eventually("the controller counts the pod as waiting", func() bool { return waiting() == 1 })

	s.kubectl("", "annotate", "secret", key.name, annotations.Port+"-")
	s.wantEvery(s.url("app"), key.value, 1)
	s.eventually("the controller counts no pod as waiting", func() bool { return waiting() == 0 })
}

func TestAnAbsentOptionalSecretHoldsNoPodBack(t *testing.T) {
	s := newScenario(t)
	key := s.secret("key")
	app := s.curl("app", key.name)
	app.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{
		LocalObjectReference: corev1.LocalObjectReference{Name: "absent"}, Optional: new(true),
	}}}
	s.create(enabledPod(app))
	s.wantEvery(s.url("app"), key.value, 1)
}

// `kubectl debug --copy-to` leaves the annotations out.
func TestACopyThatIsNotEnabledPassesTheGate(t *testing.T) {
	s := newScenario(t)
	key := s.secret("key")
	copied, err := cluster.Client.CoreV1().Pods(s.namespace).Create(ctx, enabledPod(s.curl("copy", key.name)), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	s.must(err)
	if !annotations.HasGate(&copied.Spec) {
		t.Fatal("the pod has no gate")
	}
	s.create(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "copy"}, Spec: copied.Spec})
	s.wantEvery(s.url("copy"), key.placeholder, 1)
}

func TestASandboxWithNoProcessIsFoundThroughTheRuntime(t *testing.T) {
	s := newScenario(t)
	key := s.secret("key")
	testNode.NRI.OmitPause.Store(true)
	defer testNode.NRI.OmitPause.Store(false)
	s.wantNewPodSwapped("with-nri", key)

	agent := s.awaitAgent()
	testNode.NRI.Stop()
	func() {
		defer func() { s.must(testNode.NRI.Start()) }()
		s.awaitMetric(agent, "kloak_agent_nri_connected", 0)
		s.create(enabledPod(s.curl("missed", key.name)))
		s.awaitEvent("missed", "NotAttached", "turn NRI on")
		s.wantAtGate("missed")
	}()
	s.wantEvery(s.url("missed"), key.value, 1)
}

// The gate opens for the init container. The next has programs that the node has never seen.
func TestAContainerThatStartsWhileTheAgentHangsWaitsForItsProbes(t *testing.T) {
	s := newScenario(t)
	key := s.secret("key")
	pod := enabledPod(s.goClient("app", key.name, "-repeat"))
	pod.Spec.InitContainers = []corev1.Container{container("init", "curl", "", "sh", "-c", "trap 'exit 0' USR1; echo trapped; sleep 900 & wait")}
	pod = s.create(pod)
	s.eventually("the init container waits", func() bool { return strings.Contains(testNode.Container(pod.UID, "init").Output, "trapped") })

	agent := testNode.Container(s.awaitAgent().UID, "agent").PID
	s.must(syscall.Kill(agent, syscall.SIGSTOP))
	s.must(syscall.Kill(testNode.Container(pod.UID, "init").PID, syscall.SIGUSR1))
	s.eventually("the client has connected", func() bool {
		return len(kernel(s, (*maps.State).Connections)) > 0
	})
	s.must(syscall.Kill(agent, syscall.SIGCONT))
	s.wantEvery(s.url("app"), key.value, 5)

	s.eventually("the hold has ended", func() bool {
		links, err := loader.ListLinks(pinDir)
		s.must(err)
		return !slices.ContainsFunc(links, func(link loader.Link) bool { return link.Program == bpf.HoldProgHold })
	})
}
