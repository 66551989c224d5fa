//go:build cluster

package cluster

import (
	"encoding/json"
	"strings"
	"testing"

	"getkloak.io/kloak/maps/audit"
)

func TestTheAgentsOutputHasTheSwapOfAPodThatEndsAtOnce(t *testing.T) {
	s := newScenario(t)
	key := s.secret("key")
	s.create(enabledPod(s.goClient("once", key.name)))
	s.wantEvery(s.url("once"), key.value, 1)
	var line audit.Line
	s.eventually("the agent's output has the swap", func() bool {
		for text := range strings.Lines(testNode.Container(s.awaitAgent().UID, "agent").Output) {
			line = audit.Line{}
			if json.Unmarshal([]byte(text), &line) == nil && line.Kind == audit.Swap && line.Pod == s.namespace+"/once" {
				return true
			}
		}
		return false
	})
	if !strings.HasPrefix(line.Secret, s.namespace+"/"+key.name+"/") || !strings.HasSuffix(s.url("once"), line.Path) ||
		line.Method != "GET" || line.Path == "" || line.Node == "" || line.Count != 1 {
		t.Errorf("a request for %s gave %+v", s.url("once"), line)
	}
}
