//go:build cluster

package cluster

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"getkloak.io/kloak/kube/annotations"
	"getkloak.io/kloak/maps"
)

var rotating = flag.Duration("rotating", 8*time.Second, "how long a token changes its length every 2 s")

const keepsOld = "running pods keep the old value"

// wantInTurn wants the load to have sent these tokens, one after the other, and to go on with the last.
func (l load) wantInTurn(tokens ...string) {
	l.Helper()
	l.awaitAll(tokens[len(tokens)-1])
	for i, url := range l.urls {
		if got := slices.Compact(server.received(url)); !slices.Equal(got, tokens) {
			l.Errorf("%s received %q, want %q", url, got, tokens)
		}
		output := testNode.Container(l.pod.UID, l.pod.Spec.Containers[i].Name).Output
		if strings.Contains(output, "failed") {
			l.Errorf("requests to %s failed:\n%s", url, output)
		}
	}
}

func TestNoRotationBreaksARunningPod(t *testing.T) {
	s := newScenario(t)
	policy := entries{annotations.Hosts: apiHost}
	set := func(value, warning string) string {
		t.Helper()
		s.apply("key", policy, entries{"KEY": value}, warning)
		return value
	}
	first := set(s.valueOf(23), "")
	placeholder := s.shown("key", "KEY", 23)
	load := s.startLoad(secret{"key", first, placeholder})

	shorter := set(s.valueOf(22), "")
	load.awaitAll(shorter)
	load.awaitAll(set(first, ""))

	longer := set(s.valueOf(40), keepsOld)
	s.awaitEvent(load.pod.Name, "RestartNeeded", "keeps the last value that fits")
	s.wantNewPodSwapped("new", secret{name: "key", value: longer})
	load.wantInTurn(first, shorter, first)

	// Nothing but the kernel has the old value now.
	s.withoutController(func() {})
	s.restartAgent()
	s.secret("sign-of-a-leader")
	s.kubectl("", "delete", "secret", annotations.ShadowName("key"))
	s.shown("key", "KEY", 40)
	// It fits the shadow's placeholder, and not the pod's.
	between := set(s.valueOf(30), "restart the pods "+load.pod.Name+" before")
	s.wantNewPodSwapped("newer", secret{name: "key", value: between})
	load.wantInTurn(first, shorter, first)

	last := set(s.valueOf(20), "")
	load.wantInTurn(first, shorter, first, last)
	s.wantOnlyPlaceholders(load.pod, placeholder)
}

func TestAnOldValueObeysThePresentPolicy(t *testing.T) {
	for name, command := range map[string][]string{
		"other hosts":            {"annotate", "secret", "key", annotations.Hosts + ".KEY=" + otherHost},
		"the Secret is disabled": {"annotate", "--overwrite", "secret", "key", annotations.Enabled + "=false"},
		"the Secret is deleted":  {"delete", "secret", "key"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			key := s.secret("key")
			load := s.startLoad(key)
			s.patchSecret(key.name, `{"stringData": {"KEY": "`+s.valueOf(40)+`"}}`)
			s.eventually("the kernel has both values", func() bool { return len(kernel(s, (*maps.State).Secrets)) == 2 })
			load.wantUndisturbed(key.value)

			s.kubectl("", command...)
			load.awaitAll(key.placeholder)
			for _, left := range kernel(s, (*maps.State).Secrets) {
				if name != "other hosts" || left.Hosts[0].String() != otherHost {
					t.Errorf("the kernel still has %v", left)
				}
			}
		})
	}
}

// The kubelet fills a pod's volumes before there is a sandbox to bind.
func TestAPodThatStartsDuringARotationKeepsWhatItMounted(t *testing.T) {
	s := newScenario(t)
	key := s.secret("key")
	testNode.NRI.OmitPause.Store(true)
	defer testNode.NRI.OmitPause.Store(false)
	testNode.NRI.Stop()
	pod, longer := mounting(key.name,
		script("file", key.name, "read -r KEY </secret/KEY; exec client -repeat "+s.url("file")),
		script("variable", key.name, "exec client -repeat "+s.url("variable"))), s.valueOf(40)
	func() {
		defer func() { s.must(testNode.NRI.Start()) }()
		s.awaitMetric(s.pods(kloakNamespace, agentSelector)[0], "kloak_agent_nri_connected", 0)
		pod = s.create(pod)
		s.awaitEvent("file", "NotAttached", "turn NRI on")
		s.patchSecret(key.name, `{"stringData": {"KEY": "`+longer+`"}}`)
		s.shown(key.name, "KEY", 40)
	}()
	s.wantEvery(s.url("file"), key.value, 5)
	s.wantEvery(s.url("variable"), longer, 5)
	s.wantOnlyPlaceholders(pod, key.placeholder)
}

func TestATokenThatChangesLengthUnderLoad(t *testing.T) {
	for name, policy := range map[string]entries{
		"with room": {annotations.Hosts: apiHost, annotations.MaxLength: "55"},
		"without":   {annotations.Hosts: apiHost},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			room := map[string]int{"with room": 55, "without": 35}[name]
			fitting := []string{s.valueOf(35)}
			s.apply("key", policy, entries{"KEY": fitting[0]}, "")
			placeholder := s.shown("key", "KEY", room)
			load := s.startLoad(secret{"key", fitting[0], placeholder})

			turns := time.NewTicker(2 * time.Second)
			defer turns.Stop()
			for turn := range int(*rotating / (2 * time.Second)) {
				value := s.valueOf(20 + (turn+1)*23%36)
				s.patchSecret("key", `{"stringData": {"KEY": "`+value+`"}}`)
				if len(value) <= room {
					fitting = append(fitting, value)
					load.awaitAll(value)
				}
				<-turns.C
			}
			load.wantInTurn(fitting...)
			s.wantOnlyPlaceholders(load.pod, placeholder)
			t.Logf("%d values reached the pod, in %d requests of each kind", len(fitting), len(server.received(load.urls[0])))
		})
	}
}
