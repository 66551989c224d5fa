//go:build cluster

package cluster

import (
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps"
)

// BenchmarkFullNode measures the agent with 250 running pods, each bound to a Secret of its own,
// in a cluster with 10,000 other Secrets. It takes minutes, and runs once whatever b.N is.
func BenchmarkFullNode(b *testing.B) {
	const pods, samples = 250, 30
	s := newScenario(b)
	s.createUnrelatedSecrets(10_000)
	var keys []secret
	for i := range pods {
		s.createSecret(fmt.Sprint("key-", i))
	}
	for i := range pods {
		keys = append(keys, s.shadowed(secret{name: fmt.Sprint("key-", i)}))
		if pod := s.create(enabledPod(idle(fmt.Sprint("pod-", i), keys[i].name))); i%25 == 24 {
			s.awaitRunning(pod)
		}
	}
	s.eventually("every pod runs", func() bool {
		return !slices.ContainsFunc(s.pods(s.namespace, ""), func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
	})
	agent := s.awaitAgent()
	s.awaitMetric(agent, "kloak_agent_secrets", pods)

	report := func(value float64, unit string) {
		b.Logf("%s: %.1f", unit, value)
		b.ReportMetric(value, unit)
	}
	var rotations, preparations []time.Duration
	for _, key := range keys[:samples] {
		rotations = append(rotations, s.timeRotation(key))
	}
	for i, key := range keys[:samples] {
		tag := fmt.Sprint("new-", i)
		pod := s.create(enabledPod(s.curl(tag, key.name)))
		s.eventually("the new pod has come and gone", func() bool { return len(server.received(s.url(tag))) > 0 && !s.isInKernel(pod) })
		preparations = append(preparations, testNode.Container(pod.UID, tag).Held)
	}
	for name, times := range map[string][]time.Duration{"rotate": rotations, "prepare": preparations} {
		slices.Sort(times)
		report(times[samples/2].Seconds()*1000, name+"-median-ms")
		report(times[samples-1].Seconds()*1000, name+"-max-ms")
	}
	report(s.memory(agent, "VmRSS"), "resident-MiB")
	report(s.memory(agent, "RssAnon"), "anonymous-MiB")
	report(s.memory(agent, "VmHWM"), "peak-MiB")

	for _, part := range []string{"heap_inuse", "stack_inuse", "gc_sys"} {
		report(metric(agent, "go_memstats_"+part+"_bytes")/(1<<20), part+"-MiB")
	}
	report(metric(agent, "go_goroutines"), "goroutines")

	killed := time.Now()
	s.awaitMetric(s.restartAgent(), `kloak_agent_pods{state="bound"}`, pods)
	report(time.Since(killed).Seconds(), "restart-s")
	report(s.memory(agent, "VmHWM"), "restart-peak-MiB")
	b.ReportMetric(0, "ns/op")
}

func (s *scenario) createUnrelatedSecrets(count int) {
	var group errgroup.Group
	group.SetLimit(8)
	for i := range count {
		group.Go(func() error {
			_, err := cluster.Client.CoreV1().Secrets(s.namespace).Create(ctx, &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("unrelated-", i)}, Data: map[string][]byte{"data": make([]byte, 4096)},
			}, metav1.CreateOptions{})
			return err
		})
	}
	s.must(group.Wait())
}

// timeRotation runs from before the request to the API server until a binding leads to a new secret.
func (s *scenario) timeRotation(key secret) time.Duration {
	return kernel(s, func(state *maps.State) (time.Duration, error) {
		bindings := state.Map(bpf.StateMapBindings)
		var at bpf.StateBindingKey
		var before, now bpf.StateBinding
		for entries := bindings.Iterate(); at.Tag != binary.NativeEndian.Uint64([]byte(key.placeholder)); {
			if !entries.Next(&at, &before) {
				s.Fatalf("%s has no binding", key.name)
			}
		}
		started := time.Now()
		s.rotate(key.name)
		for now = before; now.Secret == before.Secret && time.Since(started) < patience; time.Sleep(time.Millisecond) {
			s.must(bindings.Lookup(&at, &now))
		}
		return time.Since(started), nil
	})
}

// memory reads a line of the agent's /proc/PID/status, in MiB.
func (s *scenario) memory(agent corev1.Pod, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", testNode.Container(agent.UID, "agent").PID))
	s.must(err)
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	s.must(err)
	return kib / 1024
}
