// Package cni_test runs the data plane on the networks that clusters have: behind the reference CNI
// plugins, beside programs that act as Cilium's and Calico's do, and with a DNS cache on the node.
package cni_test

import (
	"testing"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func TestMain(m *testing.M) { testnet.Main(m, dataplane.Install) }

var must = testnet.Must

// story is a pod that is bound to a secret, and the server that the secret is meant for.
type story struct {
	pod    *dataplane.Pod
	server *testnet.Server
	*dataplane.Secret
}

func newServer(t *testing.T, families ...testnet.Family) *testnet.Server {
	t.Helper()
	return testnet.StartGo(t, testnet.NewHost(t, families...), testnet.ServerOptions{})
}

// bind attaches the data plane to a pod whose network is ready, as the agent does.
func bind(t *testing.T, pod *testnet.Pod, server *testnet.Server) story {
	t.Helper()
	secret := dataplane.NewSecret(t, dataplane.Spec{Hosts: server.Name})
	return story{dataplane.Attach(t, pod, secret), server, secret}
}

// wantReceived has curl send the placeholder, and checks what the server received.
func (s story) wantReceived(t *testing.T, want string, options ...string) {
	t.Helper()
	args := append([]string{"-fsS", "-H", "X-Api-Key: " + s.Placeholder, s.server.URL("/")}, options...)
	s.pod.Run(t, "curl", args...)
	if got := s.server.Only(t).Header.Get("X-Api-Key"); got != want {
		t.Errorf("the server received %q, want %q (the placeholder is %q)", got, want, s.Placeholder)
	}
}

// wantSwapped also shows that the pod's lookup was seen both ways.
func (s story) wantSwapped(t *testing.T, options ...string) {
	t.Helper()
	before := s.pod.Count(t, "virtual_ip_connected")
	s.wantReceived(t, s.Value, options...)
	if s.pod.Count(t, "virtual_ip_connected") == before {
		t.Error("the pod did not connect to a virtual IP")
	}
}
