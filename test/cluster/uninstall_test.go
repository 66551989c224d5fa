//go:build cluster

package cluster

import (
	"strings"
	"testing"

	"getkloak.io/kloak/kube/annotations"
)

func TestHelmUninstallNamesThePodsThatStopWorking(t *testing.T) {
	s := newScenario(t)
	key := s.secret("key")
	s.create(enabledPod(s.goClient("running", key.name, "-repeat", "-fresh")))
	s.create(enabledPod(s.goClient("finished", key.name)))
	s.create(enabledPod(idle("no-secret", "")))
	optedOut := enabledPod(idle("opted-out", key.name))
	optedOut.Annotations[annotations.Enabled] = "false"
	s.create(optedOut)
	other := s.inNewNamespace()
	other.kubectl("", "label", "namespace", other.namespace, annotations.Enabled+"=true")
	byNamespace := enabledPod(idle("by-namespace", other.secret("other").name))
	byNamespace.Annotations = nil
	other.createWhenAdmitted(byNamespace)
	s.wantEvery(s.url("running"), key.value, 1)
	s.kubectl("", "wait", "--for=jsonpath={.status.phase}=Succeeded", "pod/finished", "--timeout="+patience.String())

	output, err := cluster.Run("", "helm", "uninstall", "kloak", "--namespace", kloakNamespace, "--wait", "--timeout="+patience.String())
	s.must(err)
	defer func() { s.must(helm("install", "kloak", chart)) }()
	t.Log(output)
	for text, wanted := range map[string]bool{
		"stop working without Kloak": true, s.namespace + "/running (key)": true, other.namespace + "/by-namespace (other)": true,
		"/finished": false, "/no-secret": false, "/opted-out": false, key.value: false,
	} {
		if strings.Contains(output, text) != wanted {
			t.Errorf("Helm prints %q: %v", text, !wanted)
		}
	}
	s.awaitToken(s.url("running"), key.placeholder)
}
