package loader

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"getkloak.io/kloak/maps"
)

// ErrUnsupportedNetwork means that a pod has no place on the node where its packets can be patched
// out of its sight. Trying again does not help.
var ErrUnsupportedNetwork = errors.New("unsupported pod network")

// FindNetwork describes the pod that has a network namespace. Call it in the node's. The addresses
// are those of the pod's main interface, but for IPv6 link-local ones.
func FindNetwork(netnsPath string) (maps.Network, error) {
	node, err := netnsCookie()
	if err != nil {
		return maps.Network{}, err
	}
	var n maps.Network
	var podEnd netlink.Link
	err = inNetns(netnsPath, func() (err error) {
		if n.ID, err = netnsCookie(); err != nil {
			return err
		}
		if n.ID == node {
			return fmt.Errorf("%w: the pod is on the host network, where it could read its own patched packets. Turn hostNetwork off", ErrUnsupportedNetwork)
		}
		if podEnd, err = mainInterface(); err != nil {
			return err
		}
		n.Addresses, err = addressesOf(podEnd)
		return err
	})
	if err == nil {
		n.Veth, err = nodeEndOf(podEnd, netnsPath)
	}
	if err != nil {
		return maps.Network{}, err
	}
	return n, nil
}

// undisturbed repeats a netlink listing that a change interrupted.
func undisturbed[T any](list func() ([]T, error)) (items []T, err error) {
	for range 10 {
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

// mainInterface is the one that has the default route, or else eth0, or else the first veth.
func mainInterface() (netlink.Link, error) {
	links, err := undisturbed(netlink.LinkList)
	if err != nil {
		return nil, fmt.Errorf("list the pod's interfaces: %w", err)
	}
	routes, err := undisturbed(func() ([]netlink.Route, error) { return netlink.RouteList(nil, netlink.FAMILY_ALL) })
	if err != nil {
		return nil, fmt.Errorf("list the pod's routes: %w", err)
	}
	var best netlink.Link
	bestRank := 0
	for _, candidate := range links {
		attrs, rank := candidate.Attrs(), 0
		isDefault := func(r netlink.Route) bool {
			return r.LinkIndex == attrs.Index && (r.Dst == nil || r.Dst.IP.IsUnspecified())
		}
		for _, merit := range []bool{slices.ContainsFunc(routes, isDefault), attrs.Name == "eth0", isPair(candidate), attrs.Flags&net.FlagUp != 0} {
			if rank *= 2; merit {
				rank++
			}
		}
		if attrs.Flags&net.FlagLoopback == 0 && rank > bestRank {
			best, bestRank = candidate, rank
		}
	}
	if best == nil {
		return nil, errors.New("the pod has no network interface yet")
	}
	if !isPair(best) {
		kind := best.Type()
		if kind == "device" {
			kind = "a device of its own, as with SR-IOV"
		}
		return nil, fmt.Errorf("%w: the pod's interface %s is %s, which has no end on the node. Give the pod a veth or netkit network",
			ErrUnsupportedNetwork, best.Attrs().Name, kind)
	}
	return best, nil
}

func isPair(l netlink.Link) bool { return l.Type() == "veth" || l.Type() == "netkit" }

func addressesOf(l netlink.Link) ([]netip.Addr, error) {
	list, err := undisturbed(func() ([]netlink.Addr, error) { return netlink.AddrList(l, netlink.FAMILY_ALL) })
	if err != nil {
		return nil, fmt.Errorf("list the pod's addresses: %w", err)
	}
	var addresses []netip.Addr
	for _, item := range list {
		addr, _ := netip.AddrFromSlice(item.IP)
		if addr = addr.Unmap(); addr.Is4() || !addr.IsLinkLocalUnicast() {
			addresses = append(addresses, addr)
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses, nil
}

// nodeEndOf checks the pairing from the node's side, since an index means something only within
// one namespace.
func nodeEndOf(podEnd netlink.Link, netnsPath string) (int, error) {
	elsewhere := fmt.Errorf("%w: the other end of the pod's interface %s is not in the node's network namespace. The agent needs hostNetwork",
		ErrUnsupportedNetwork, podEnd.Attrs().Name)
	nodeEnd, err := netlink.LinkByIndex(podEnd.Attrs().ParentIndex)
	if errors.As(err, &netlink.LinkNotFoundError{}) {
		return 0, elsewhere
	}
	if err != nil {
		return 0, fmt.Errorf("find the node's end of the pod's veth: %w", err)
	}
	pod, err := netns.GetFromPath(netnsPath)
	if err != nil {
		return 0, fmt.Errorf("open the network namespace %s: %w", netnsPath, err)
	}
	defer drop(&pod)
	podNetns, err := netlink.GetNetNsIdByFd(int(pod))
	if err != nil {
		return 0, fmt.Errorf("identify the network namespace %s: %w", netnsPath, err)
	}
	attrs := nodeEnd.Attrs()
	if !isPair(nodeEnd) || attrs.ParentIndex != podEnd.Attrs().Index || podNetns < 0 || attrs.NetNsID != podNetns {
		return 0, elsewhere
	}
	return attrs.Index, nil
}
