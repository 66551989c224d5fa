package relay

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/sandbox/namespace"
)

// Large enough that no DNS answer is fragmented, since the data plane reads only whole ones.
const mtu = 9000

// Every kernel has this one. A machine's own may pace packets, which on a veth only costs timers.
const congestionControl = "reno"

// The kernel is up to a second late to see the carrier of a veth whose ends share an index.
const outerIndex = 100

// The sandbox cannot reach another holder of these addresses, so they come from ranges where no
// server lives: RFC 7335's for IPv4, and a unique local prefix.
var families = []struct{ sandbox, gateway, all netip.Prefix }{
	{netip.MustParsePrefix("192.0.0.6/30"), netip.MustParsePrefix("192.0.0.5/32"), netip.MustParsePrefix("0.0.0.0/0")},
	{netip.MustParsePrefix("fd6b:6c6f::6/126"), netip.MustParsePrefix("fd6b:6c6f::5/128"), netip.MustParsePrefix("::/0")},
}

var (
	sandboxMAC = net.HardwareAddr{2, 0, 0, 0, 0, 6}
	gatewayMAC = net.HardwareAddr{2, 0, 0, 0, 0, 5}
)

// connect joins the two namespaces with a veth.
func connect(sandbox, relay namespace.Network) error {
	err := relay.Do(func() error {
		return netlink.LinkAdd(&netlink.Veth{
			LinkAttrs:        netlink.LinkAttrs{Name: "sandbox", Index: outerIndex, MTU: mtu, HardwareAddr: gatewayMAC, TxQLen: -1},
			PeerName:         "eth0",
			PeerHardwareAddr: sandboxMAC,
			PeerNamespace:    netlink.NsFd(sandbox.Fd()),
			PeerTxQLen:       -1,
		})
	})
	if err != nil {
		return fmt.Errorf("make a veth (the kernel needs CONFIG_VETH): %w", err)
	}
	if err := relay.Do(configureRelay); err != nil {
		return err
	}
	return sandbox.Do(configureSandbox)
}

func configureSandbox() error {
	_, eth0, count, err := bringUp("eth0")
	if err != nil {
		return err
	}
	for _, family := range families[:count] {
		gateway := family.gateway.Addr().AsSlice()
		err = errors.Join(err,
			netlink.AddrAdd(eth0, &netlink.Addr{IPNet: ipNet(family.sandbox), Flags: unix.IFA_F_NODAD}),
			addNeighbour(eth0, gateway, gatewayMAC),
			netlink.RouteAdd(&netlink.Route{LinkIndex: eth0.Attrs().Index, Dst: ipNet(family.all), Gw: gateway, Congctl: congestionControl}))
	}
	return err
}

// configureRelay makes every address local but the sandbox's.
func configureRelay() error {
	lo, veth, count, err := bringUp("sandbox")
	if err != nil {
		return err
	}
	for _, family := range families[:count] {
		sandbox := family.sandbox.Addr()
		err = errors.Join(err,
			netlink.AddrAdd(veth, &netlink.Addr{IPNet: ipNet(family.gateway), Flags: unix.IFA_F_NODAD}),
			addNeighbour(veth, sandbox.AsSlice(), sandboxMAC),
			netlink.RouteAdd(&netlink.Route{
				LinkIndex: veth.Attrs().Index, Dst: ipNet(netip.PrefixFrom(sandbox, sandbox.BitLen())),
				Table: unix.RT_TABLE_LOCAL, Scope: netlink.SCOPE_LINK, Congctl: congestionControl,
			}),
			netlink.RouteAdd(&netlink.Route{
				LinkIndex: lo.Attrs().Index, Dst: ipNet(family.all),
				Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST,
			}))
	}
	return err
}

// bringUp starts the loopback and the named interface, and says how many of the families work.
func bringUp(name string) (lo, device netlink.Link, count int, err error) {
	if lo, err = netlink.LinkByName("lo"); err != nil {
		return nil, nil, 0, err
	}
	if device, err = netlink.LinkByName(name); err != nil {
		return nil, nil, 0, err
	}
	count = 1
	if disabled, _ := os.ReadFile("/proc/sys/net/ipv6/conf/" + name + "/disable_ipv6"); string(disabled) == "0\n" {
		count = 2
	}
	return lo, device, count, errors.Join(netlink.LinkSetUp(lo), netlink.LinkSetUp(device))
}

func addNeighbour(device netlink.Link, ip net.IP, mac net.HardwareAddr) error {
	return netlink.NeighSet(&netlink.Neigh{
		LinkIndex: device.Attrs().Index, IP: ip, HardwareAddr: mac, State: netlink.NUD_PERMANENT,
	})
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
