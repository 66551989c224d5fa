package swap_test

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func setPacketLimit(name string, size int) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	return errors.Join(netlink.LinkSetGSOMaxSize(link, size), netlink.LinkSetGSOIPv4MaxSize(link, size))
}

// The servers share their link, so this test runs alone.
func TestEchoesAreMaskedInPacketsOfOver64KiB(t *testing.T) {
	const usual, big = 64 * kib, 192 * kib
	testnet.Must(t, testnet.Servers.Do(func() error { return setPacketLimit("eth0", big) }))
	defer func() { testnet.Must(t, testnet.Servers.Do(func() error { return setPacketLimit("eth0", usual) })) }()

	s := bindEchoing(t, testnet.StartGo, testnet.ServerOptions{}, dataplane.Spec{Mask: secrets.MaskAll})
	testnet.Must(t, setPacketLimit(s.pod.Veth, big))
	testnet.Must(t, testnet.Node.Nft(`table inet %s { chain out { type filter hook postrouting priority 0; oifname %q meta length > 70000 counter; }; }`, s.pod.Name, s.pod.Veth))
	// A slow reader makes the server's TCP gather its records.
	large := echo{inBody: 3, before: 16 << 20, after: 1 << 20}
	testnet.Eventually(t, "a large packet", func() bool {
		output := s.pod.Run(t, "curl", "-fsS", "--http1.1", "--limit-rate", "20M", "-H", s.bearer(), s.serve(large))
		s.wantSwapped(t, 1)
		wantText(t, "the body", output, large.body(s.Placeholder))
		return !strings.Contains(testnet.Output(t, exec.Command("nft", "list", "table", "inet", s.pod.Name)), "counter packets 0 ")
	})
}
