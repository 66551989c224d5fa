package cni_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

// pluginDir is where Debian's containernetworking-plugins puts them.
const pluginDir = "/usr/lib/cni"

// network is the configuration of a CNI plugin.
type network map[string]any

var networkCount atomic.Int32

// newNetwork has a subnet and a default route in each family.
func newNetwork(t *testing.T, plugin string, families ...testnet.Family) network {
	number := networkCount.Add(1)
	var ranges, routes []any
	for _, family := range families {
		subnet, all := fmt.Sprintf("10.245.%d.0/24", number), "0.0.0.0/0"
		if family == testnet.IPv6 {
			subnet, all = fmt.Sprintf("fd00:245:%d::/64", number), "::/0"
		}
		ranges, routes = append(ranges, []network{{"subnet": subnet}}), append(routes, network{"dst": all})
	}
	return network{
		"cniVersion": "1.0.0", "name": fmt.Sprint("cni", number), "type": plugin,
		"ipam": network{"type": "host-local", "ranges": ranges, "routes": routes, "dataDir": t.TempDir()},
	}
}

// newFlannel is what flannel's own plugin hands to the bridge plugin.
func newFlannel(t *testing.T, families ...testnet.Family) network {
	n := newNetwork(t, "bridge", families...)
	n["bridge"], n["hairpinMode"], n["isDefaultGateway"], n["mtu"] = n["name"], true, true, 1450
	delete(n["ipam"].(network), "routes")
	return n
}

// newPod makes a pod whose eth0 comes from the plugin.
func (n network) newPod(t *testing.T) *testnet.Pod {
	t.Helper()
	pod := testnet.NewPod(t)
	must(t, pod.IP("link delete eth0"))
	pod.Veth = n.add(t, pod, "eth0")
	return pod
}

// add runs the plugin on the node, as a runtime does. It gives the name of the node's end.
func (n network) add(t *testing.T, pod *testnet.Pod, name string) (nodeEnd string) {
	t.Helper()
	config, err := json.Marshal(n)
	must(t, err)
	cmd := exec.Command(filepath.Join(pluginDir, fmt.Sprint(n["type"])))
	cmd.Stdin = bytes.NewReader(config)
	cmd.Env = []string{
		"CNI_COMMAND=ADD", "CNI_PATH=" + pluginDir, "CNI_CONTAINERID=" + pod.Name, "CNI_NETNS=" + pod.Path(), "CNI_IFNAME=" + name,
	}
	var result struct {
		Interfaces []struct{ Name, Sandbox string }
		IPs        []struct{ Address netip.Prefix }
	}
	must(t, json.Unmarshal([]byte(testnet.Output(t, cmd)), &result))
	for _, ip := range result.IPs {
		if addr := ip.Address.Addr(); addr.Is4() {
			pod.IPv4 = addr
		} else {
			pod.IPv6 = addr
		}
	}
	// A bridge comes first in the list.
	for _, each := range result.Interfaces {
		if each.Sandbox == "" {
			nodeEnd = each.Name
		}
	}
	return nodeEnd
}

func TestSwapBehindEachPlugin(t *testing.T) {
	t.Parallel()
	for name, n := range map[string]network{
		"bridge": newFlannel(t, testnet.IPv4, testnet.IPv6),
		"ptp":    newNetwork(t, "ptp", testnet.IPv4, testnet.IPv6),
	} {
		t.Run(name, func(t *testing.T) {
			s := bind(t, n.newPod(t), newServer(t, testnet.IPv4, testnet.IPv6))
			s.wantSwapped(t, "--ipv4")
			s.wantSwapped(t, "--ipv6")
		})
	}
}

// In an IPv6 cluster, the AWS VPC CNI gives each pod a second veth for hosts that have only IPv4.
func TestSwapOnAVethForEachFamily(t *testing.T) {
	t.Parallel()
	pod := newNetwork(t, "ptp", testnet.IPv6).newPod(t)
	newNetwork(t, "ptp", testnet.IPv4).add(t, pod, "v4if0")
	must(t, pod.SetResolvConf("nameserver "+testnet.DNS.Addrs[1].String()))

	s := bind(t, pod, newServer(t, testnet.IPv4, testnet.IPv6))
	s.wantSwapped(t, "--ipv4")
	s.wantSwapped(t, "--ipv6")
	if read := s.pod.Info(t).Veths(); len(read) != 2 || !slices.Equal(read, s.pod.Network.Veths()) {
		t.Errorf("the kernel has the veths %v for %+v", read, s.pod.Network)
	}
}
