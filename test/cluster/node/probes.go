package node

import (
	"fmt"
	"net/http"
	"os"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
)

var probeClient = http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// probe makes a container's HTTP probes while its process lives. To keep the tests short it makes
// them more often than asked, but it allows a failing container the time that the probe does.
func (p *pod) probe(container *corev1.Container, process *os.Process) {
	if container.ReadinessProbe == nil && container.LivenessProbe == nil {
		return
	}
	vital, lastAlive := container.StartupProbe, time.Now()
	if vital == nil {
		vital = container.LivenessProbe
	}
	for ; process.Signal(syscall.Signal(0)) == nil; time.Sleep(250 * time.Millisecond) {
		if p.passes(container, vital) {
			vital, lastAlive = container.LivenessProbe, time.Now()
		} else if time.Since(lastAlive).Seconds() > float64(vital.InitialDelaySeconds+vital.PeriodSeconds*vital.FailureThreshold) {
			_ = process.Kill()
		}
		if ready := p.passes(container, container.ReadinessProbe); ready != p.container(container.Name).Ready {
			p.setContainer(container.Name, func(state *containerState) { state.Ready = ready && state.State.Running != nil })
		}
	}
}

func (p *pod) passes(container *corev1.Container, probe *corev1.Probe) bool {
	if probe == nil {
		return true
	}
	port := probe.HTTPGet.Port.IntVal
	for _, named := range container.Ports {
		if port == 0 && named.Name == probe.HTTPGet.Port.StrVal {
			port = named.ContainerPort
		}
	}
	response, err := probeClient.Get(fmt.Sprintf("http://%s:%d%s", p.sandbox.address, port, probe.HTTPGet.Path))
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode < http.StatusBadRequest
}
