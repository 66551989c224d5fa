package dataplane_test

import (
	"testing"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func TestMain(m *testing.M) { testnet.Main(m, dataplane.Install) }

func TestSocketsOfTheTestBelongToThePod(t *testing.T) {
	server := testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{})
	pod := dataplane.NewPod(t, dataplane.NewSecret(t, dataplane.Spec{Hosts: server.Name}))
	testnet.Must(t, pod.DialTLS(t, server).Exchange(server.Get()))
	pod.WantCounted(t, "dns_rewritten", "virtual_ip_connected", "key_captured")
}
