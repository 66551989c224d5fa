package cni_test

import (
	"crypto/tls"
	"io"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

// listen serves TLS for the host in a pod, and gives all that the first client sent.
func listen(t *testing.T, pod *testnet.Pod, host testnet.Host) <-chan string {
	listener := tls.NewListener(pod.Listen(t, ":443"), &tls.Config{Certificates: []tls.Certificate{host.Certificate(t).TLS}})
	received := make(chan string, 1)
	go func() {
		var text []byte
		if conn, err := listener.Accept(); err == nil {
			text, _ = io.ReadAll(conn)
			_ = conn.Close()
		}
		received <- string(text)
	}()
	return received
}

// send sends a request with the placeholder, and waits for no answer.
func (s story) send(t *testing.T) error {
	conn, err := s.pod.Dialer().DialContext(t.Context(), "tcp", s.server.Address())
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	client, err := s.pod.Handshake(conn, s.server.ClientConfig())
	if err != nil {
		return err
	}
	if _, err := io.WriteString(client, s.server.Get("X-Api-Key: "+s.Placeholder)); err != nil {
		return err
	}
	if err := client.CloseWrite(); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, conn)
	return err
}

// A bridge floods a frame for an address that it has forgotten, in hairpin mode to its sender too.
func TestFloodedFramesDoNotEnterThePod(t *testing.T) {
	t.Parallel()
	flannel := newFlannel(t, testnet.IPv4)
	pod, neighbour := flannel.newPod(t), flannel.newPod(t)
	must(t, testnet.Node.IP("link set %[1]s type bridge_slave learning off\nlink set %[1]s type bridge_slave fdb_flush", neighbour.Veth))
	host := testnet.Host{Addrs: []netip.Addr{neighbour.IPv4}}.Alias(t, "")
	s, received := bind(t, pod, &testnet.Server{Host: host, Port: 443}), listen(t, neighbour, host)
	must(t, pod.Nft(`table netdev arrived {
			chain in { type filter hook ingress device eth0 priority 0; tcp dport 443 counter; }
		}
		table inet entered {
			chain in { type filter hook prerouting priority -400; tcp dport 443 counter; }
		}`))

	must(t, s.send(t))
	if text := <-received; !strings.Contains(text, s.Value) {
		t.Errorf("the neighbour received %q, want the value", text)
	}
	isZero := func(family, table string) bool {
		rules := testnet.Output(t, exec.Command("ip", "netns", "exec", pod.Name, "nft", "list", "table", family, table))
		return strings.Contains(rules, "counter packets 0 ")
	}
	if isZero("netdev", "arrived") {
		t.Error("the bridge flooded nothing back")
	}
	if !isZero("inet", "entered") {
		t.Error("the pod's stack received its own packets")
	}
}

// kube-proxy sends a Service's traffic back through the caller's own port, if that is its endpoint.
func TestAServiceThatHairpinsOnTheBridgeGivesThePodNoValue(t *testing.T) {
	t.Parallel()
	flannel := newFlannel(t, testnet.IPv4)
	s := bind(t, flannel.newPod(t), newServer(t))
	s.wantSwapped(t)
	must(t, testnet.Node.IP("link set %s type bridge nf_call_iptables 1", flannel["bridge"]))
	must(t, testnet.Node.Nft(`table ip %[1]s {
			chain in { type nat hook prerouting priority -100; ip daddr %[2]s dnat to %[3]s; }
			chain out { type nat hook postrouting priority 100; ip saddr %[3]s ip daddr %[3]s masquerade; }
		}`, s.pod.Name, s.server.Addrs[0], s.pod.IPv4))
	received := listen(t, s.pod.Pod, s.server.Host)

	// The connection may fail at any step. It must not deliver the value.
	_ = s.send(t)
	s.pod.WantCounted(t, "routed_back")
	if text := <-received; strings.Contains(text, s.Value) {
		t.Error("the pod received the value")
	}
}
