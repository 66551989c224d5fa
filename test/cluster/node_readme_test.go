//go:build node

package cluster

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"getkloak.io/kloak/test/cluster/node"
)

// shopImage is the application of the README. It prints its environment, and calls the API once.
func shopImage(curl node.Image) node.Image {
	curl.Entrypoint = []string{"sh", "-c",
		`env; curl -sS -H "Authorization: Bearer $STRIPE_KEY" https://api.stripe.com/shop; trap exit TERM; sleep 900 & wait`}
	return curl
}

// readmeManifest is the README's first block of YAML, and the value in its Secret.
func (s *scenario) readmeManifest() (manifest, value string) {
	s.Helper()
	readme, err := os.ReadFile("../../README.md")
	s.must(err)
	match := regexp.MustCompile("(?s)```yaml\n(.*?key: (sk_\\w+).*?)```").FindStringSubmatch(string(readme))
	if match == nil {
		s.Fatal("the README has no manifest with a key")
	}
	// The kubelet would ask a registry for an image that has no tag, and there is none.
	return strings.Replace(match[1], "image: shop\n", "image: shop\n      imagePullPolicy: Never\n", 1), match[2]
}

func TestTheManifestOfTheREADME(t *testing.T) {
	s := newNodeScenario(t)
	manifest, value := s.readmeManifest()
	*s.values = append(*s.values, value)
	s.kubectl(manifest, "apply", "-f", "-")
	s.wantEvery("https://api.stripe.com/shop", value, 1)

	shadow, err := cluster.Client.CoreV1().Secrets(s.namespace).Get(ctx, "stripe-kloak", metav1.GetOptions{})
	s.must(err)
	output := testNode.Container(s.pods(s.namespace, "")[0].UID, "app").Output
	if !strings.Contains(output, "STRIPE_KEY="+string(shadow.Data["key"])+"\n") {
		t.Errorf("the pod does not hold the placeholder %s:\n%s", shadow.Data["key"], output)
	}
	agent := s.awaitAgent()
	s.eventually("the metrics show a swap", func() bool { return metric(agent, `kloak_datapath_events_total{reason="swapped"}`) >= 1 })

	// kubectl says "configured" whenever it has sent a patch, so only the pod shows that nothing changed.
	s.kubectl("", "wait", "--for=condition=Ready", "pod/shop", "--timeout="+patience.String())
	before := s.pods(s.namespace, "")[0]
	s.kubectl(manifest, "apply", "-f", "-")
	if after := s.pods(s.namespace, "")[0]; !reflect.DeepEqual(after.Spec, before.Spec) || !reflect.DeepEqual(after.Annotations, before.Annotations) {
		t.Errorf("a second apply has changed the pod from %v to %v", before, after)
	}
	// kubectl diff fails if there is a difference.
	for _, command := range []string{"diff", "apply --server-side", "apply --server-side", "diff --server-side"} {
		s.kubectl(manifest, append(strings.Fields(command), "-f", "-")...)
	}
	if pod := s.pods(s.namespace, "")[0]; pod.Generation != 1 || testNode.Container(pod.UID, "app").Restarts != 0 {
		t.Errorf("the pod has changed or restarted: %v", pod)
	}
}
