//go:build cluster

package cluster

import (
	"testing"

	"getkloak.io/kloak/kube/annotations"
	"getkloak.io/kloak/maps"
)

func TestRotationReachesARunningPod(t *testing.T) {
	s := newScenario(t)
	load := s.startLoad(s.secret("key"))
	load.awaitAll(s.rotate("key"))
}

func TestAChangedHostListReachesARunningPod(t *testing.T) {
	s := newScenario(t)
	key := s.secret("key")
	load := s.startLoad(key)
	other := s.urlAt(otherHost, "other")
	s.create(enabledPod(container("other", "static", key.name, "/bin/client", "-repeat", "-fresh", other)))
	s.wantEvery(other, key.placeholder, 5)

	s.kubectl("", "annotate", "--overwrite", "secret", key.name, annotations.Hosts+"="+otherHost)
	s.awaitToken(other, key.value)
	load.awaitAll(key.placeholder)
}

func TestRevocationReachesARunningPod(t *testing.T) {
	for name, command := range map[string][]string{
		"the Secret is disabled": {"annotate", "--overwrite", "secret", "key", annotations.Enabled + "=false"},
		"the Secret is deleted":  {"delete", "secret", "key"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			key := s.secret("key")
			load := s.startLoad(key)
			s.kubectl("", command...)
			load.awaitAll(key.placeholder)
			if secrets := kernel(s, (*maps.State).Secrets); len(secrets) > 0 {
				t.Errorf("the kernel still has %v", secrets)
			}
		})
	}
}

func TestAPodThatOptsOutIsUnbound(t *testing.T) {
	s := newScenario(t)
	key := s.secret("key")
	s.create(enabledPod(s.goClient("app", key.name, "-repeat", "-fresh")))
	s.awaitToken(s.url("app"), key.value)
	s.kubectl("", "annotate", "--overwrite", "pod", "app", annotations.Enabled+"=false")
	s.wantNothingLeft()
}
