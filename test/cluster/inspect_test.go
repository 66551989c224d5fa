//go:build cluster || node

package cluster

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const agentSelector = "app.kubernetes.io/component=agent"

var nriConnections = 1.0

// awaitAgent waits until the node has one agent, which is in charge, and connected through NRI
// unless the runtime has that off.
func (s *scenario) awaitAgent() (agent corev1.Pod) {
	s.Helper()
	s.eventually("one agent serves the node", func() bool {
		agents := s.pods(kloakNamespace, agentSelector)
		if len(agents) != 1 {
			return false
		}
		agent = agents[0]
		return metric(agent, "kloak_agent_nri_connected") == nriConnections && metric(agent, "kloak_agent_last_sync_timestamp_seconds") > 0
	})
	return agent
}

// scrape gives nothing for a pod that does not answer.
func scrape(pod corev1.Pod) string {
	ports := pod.Spec.Containers[0].Ports
	i := slices.IndexFunc(ports, func(port corev1.ContainerPort) bool { return port.Name == "metrics" })
	if i < 0 || pod.Status.PodIP == "" {
		return ""
	}
	client := http.Client{Timeout: 10 * time.Second}
	response, err := client.Get(fmt.Sprintf("http://%s:%d/metrics", pod.Status.PodIP, ports[i].ContainerPort))
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return string(text)
}

// metric gives -1 for a series that is not there.
func metric(pod corev1.Pod, series string) float64 {
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (.*)$`).FindStringSubmatch(scrape(pod))
	if match == nil {
		return -1
	}
	value, _ := strconv.ParseFloat(match[1], 64)
	return value
}

func (s *scenario) awaitMetric(agent corev1.Pod, series string, want float64) {
	s.Helper()
	s.eventually(fmt.Sprint(series, " is ", want), func() bool { return metric(agent, series) == want })
}

// These maps are the node's. A host keeps its virtual IP for the retention time.
var nodeMaps = []string{"dns_servers", "virtual_ips"}

// wantNothingLeft wants no map entry or pin of any pod.
func (s *scenario) wantNothingLeft() {
	s.Helper()
	var left []string
	defer func() {
		if len(left) > 0 {
			s.Logf("left in the kernel: %s", strings.Join(left, ", "))
		}
	}()
	s.eventually("nothing of the pods is left in the kernel", func() bool {
		left = s.podPins()
		for _, usage := range s.mapUsage() {
			if usage.Entries > 0 && !slices.Contains(nodeMaps, usage.Name) {
				left = append(left, fmt.Sprintf("%d in map %s", usage.Entries, usage.Name))
			}
		}
		return len(left) == 0
	})
}

func (s *scenario) wantNoValuePublished() {
	s.Helper()
	agent := s.awaitAgent()
	published := testNode.Logs()
	events, err := cluster.Client.CoreV1().Events("").List(ctx, metav1.ListOptions{})
	s.must(err)
	text, err := json.Marshal(events)
	s.must(err)
	published["the events"] = string(text)
	for _, pod := range s.pods(kloakNamespace, "") {
		published["the metrics of "+pod.Name] = scrape(pod)
	}
	s.eventually("the agent's metrics can be searched", func() bool {
		published["the metrics of "+agent.Name] = scrape(agent)
		return strings.Contains(published["the metrics of "+agent.Name], "kloak_datapath_events_total")
	})
	for where, text := range published {
		for _, value := range *s.values {
			if strings.Contains(text, value) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(value))) {
				s.Errorf("a value is in %s", where)
			}
		}
	}
}

func (s *scenario) diagnosis() string {
	text := systemLogs()
	for _, namespace := range *s.namespaces {
		text += logsOf(namespace)
		for _, pod := range s.pods(namespace, "") {
			text += fmt.Sprintf("pod %s: %s %s\n", pod.Name, pod.Status.Phase, pod.Status.Message)
		}
	}
	return text + s.nodeDiagnosis()
}

func systemLogs() string { return logsOf("kube-system") + logsOf(kloakNamespace) }

// logsOf gives the end of each container's output.
func logsOf(namespace string) (text string) {
	if testNode == nil {
		return ""
	}
	logs := testNode.Logs()
	for _, name := range slices.Sorted(maps.Keys(logs)) {
		if log := logs[name]; log != "" && strings.HasPrefix(name, namespace+"_") {
			text += "--- " + name + "\n" + log[max(0, len(log)-1500):]
		}
	}
	return text
}
