//go:build cluster

package cluster

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/containerd/nri/pkg/adaptation"
	corev1 "k8s.io/api/core/v1"

	"getkloak.io/kloak/kube/annotations"
)

// stopNRI lasts until the test ends.
func (s *scenario) stopNRI() {
	agent := s.awaitAgent()
	testNode.NRI.Stop()
	s.Cleanup(func() { s.must(testNode.NRI.Start()) })
	s.awaitMetric(agent, "kloak_agent_nri_connected", 0)
}

func TestWithoutNRI(t *testing.T) {
	s := newScenario(t)
	key := s.secret("key")
	s.stopNRI()
	pod := s.create(enabledPod(
		s.goClient("go", key.name, "-repeat", "-fresh"),
		container("curl", "curl", key.name, "sh", "-c",
			fmt.Sprintf(`while [ $((i += 1)) -le 2000 ]; do curl -sS -H "Authorization: Bearer $KEY" %s; sleep 0.05; done`, s.url("curl"))),
	))
	for _, tag := range []string{"go", "curl"} {
		s.wantEvery(s.url(tag), key.value, 5)
	}
	s.kubectl("", "delete", "pod", pod.Name)
	s.wantNothingLeft()
}

// The agent is stopped, so it overruns the runtime's time and is dropped, and sees nothing of
// what happens next.
func TestPodsComeAndGoWhileTheAgentHangs(t *testing.T) {
	s := newScenario(t)
	key := s.secret("key")
	load := s.startLoad(key)
	leaving := s.create(enabledPod(idle("leaving", key.name)))
	s.awaitRunning(leaving)

	for _, wake := range []syscall.Signal{syscall.SIGCONT, syscall.SIGKILL} {
		agent := s.awaitAgent()
		s.signal(agent, syscall.SIGSTOP)
		tag := fmt.Sprint("woken-by-", int(wake))
		arriving := s.create(enabledPod(s.goClient(tag, key.name, "-repeat", "-fresh")))
		s.wantAtGate(tag)
		s.kubectl("", "delete", "pod", leaving.Name)
		if !s.isInKernel(leaving) {
			t.Fatal("the pod was unbound although the agent hangs")
		}

		s.signal(agent, wake)
		s.wantEvery(s.url(tag), key.value, 5)
		s.eventually("the deleted pod is unbound", func() bool { return !s.isInKernel(leaving) })
		s.awaitAgent()
		s.wantNewPodSwapped(tag+"-next", key)
		leaving = arriving
	}
	load.wantUndisturbed(key.value)
}

func TestTheAgentComesToANodeWith200Containers(t *testing.T) {
	// The agent uses three quarters of the runtime's time, and a busy machine could take the rest.
	adaptation.SetPluginRequestTimeout(6 * time.Second)
	defer adaptation.SetPluginRequestTimeout(adaptation.DefaultPluginRequestTimeout)
	s := newScenario(t)
	key := s.secret("key")
	s.must(helm("upgrade", "kloak", chart, "--set", "agent.nodeSelector.away=yes"))
	s.eventually("the agent is gone", func() bool { return len(s.pods(kloakNamespace, agentSelector)) == 0 })
	var pods []*corev1.Pod
	for i := range 20 {
		tag := fmt.Sprint("pod-", i)
		containers := []corev1.Container{container(tag, "curl", annotations.ShadowName(key.name), "sh", "-c",
			fmt.Sprintf(`while [ $((i += 1)) -le 300 ]; do curl -sS -H "Authorization: Bearer $KEY" %s; sleep 2; done`, s.url(tag)))}
		for j := range 9 {
			containers = append(containers, idle(fmt.Sprint("idle-", j), ""))
		}
		// These opt in once they run, since a gate would keep them from starting.
		pod := enabledPod(containers...)
		pod.Annotations = nil
		pods = append(pods, s.create(pod))
	}
	for _, pod := range pods {
		s.awaitRunning(pod)
	}
	s.kubectl("", "annotate", "pods", "--all", annotations.Enabled+"=true")
	s.create(enabledPod(s.curl("gated", key.name)))
	s.wantAtGate("gated")

	s.must(helm("upgrade", "kloak", chart, "--reset-values"))
	agent := s.awaitAgent()
	s.wantNewPodSwapped("new", key)
	s.wantEvery(s.url("gated"), key.value, 1)
	for _, pod := range pods {
		s.eventually(pod.Name+" is swapped", func() bool { return slices.Contains(server.received(s.url(pod.Name)), key.value) })
	}
	if log := testNode.Container(agent.UID, "agent").Output; strings.Contains(log, "no NRI connection") {
		t.Errorf("the runtime dropped the agent:\n%s", log)
	}
}

func TestARuntimeThatReportsNoPIDs(t *testing.T) {
	s := newScenario(t)
	key := s.secret("key")
	testNode.NRI.OmitPIDs.Store(true)
	defer testNode.NRI.OmitPIDs.Store(false)
	const prepared = `kloak_agent_prepare_duration_seconds_count{stage="container"}`
	agent := s.awaitAgent()
	before := max(0, metric(agent, prepared))
	s.wantNewPodSwapped("first", key)
	s.awaitMetric(agent, prepared, before+1)
}
