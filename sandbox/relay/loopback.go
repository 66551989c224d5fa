package relay

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"

	"github.com/cilium/ebpf/link"

	"getkloak.io/kloak/bpf"
)

const loopbackNetwork = 127

var aliasV6 = func() netip.Addr {
	bytes := netip.IPv6Loopback().As16()
	binary.BigEndian.PutUint32(bytes[:], uint32(bpf.SandboxSandboxConstantLOOPBACK_ALIAS_V6))
	return netip.AddrFrom16(bytes)
}()

// Alias gives the address under which one of the machine's loopback addresses crosses the veth,
// and so the one that the data plane sees. Any other address is its own alias.
func Alias(addr netip.Addr) netip.Addr {
	if addr == netip.IPv6Loopback() {
		return aliasV6
	}
	return moveV4(addr, loopbackNetwork, byte(bpf.SandboxSandboxConstantLOOPBACK_ALIAS_V4))
}

// Unalias undoes Alias.
func Unalias(addr netip.Addr) netip.Addr {
	if addr == aliasV6 {
		return netip.IPv6Loopback()
	}
	return moveV4(addr, byte(bpf.SandboxSandboxConstantLOOPBACK_ALIAS_V4), loopbackNetwork)
}

func moveV4(addr netip.Addr, from, to byte) netip.Addr {
	if !addr.Is4() || addr.As4()[0] != from {
		return addr
	}
	bytes := addr.As4()
	bytes[0] = to
	return netip.AddrFrom4(bytes)
}

// ShareLoopback lets the processes of a cgroup reach the machine's loopback. Call it after the data
// plane is attached: hooks run in that order, and a virtual IP may stand for a loopback address.
func (r *Relay) ShareLoopback(cgroupPath string) error {
	for name, program := range r.spec.Programs {
		if !strings.HasPrefix(name, "loopback_") {
			continue
		}
		hook, err := link.AttachCgroup(link.CgroupOptions{
			Path: cgroupPath, Attach: program.AttachType, Program: r.programs.Programs[name],
		})
		if err != nil {
			return fmt.Errorf("attach %s to the sandbox's cgroup: %w", name, err)
		}
		r.closers = append(r.closers, hook)
	}
	return nil
}
