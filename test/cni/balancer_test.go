package cni_test

import (
	"encoding/binary"
	"net/netip"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// newService does what Cilium's and Calico's socket load balancers do, from the node's cgroup: a
// connect to the address that it gives goes to the backend, and no packet holds that address.
func newService(t *testing.T, backend netip.Addr) netip.Addr {
	const userIP4 = 4 // offset in struct bpf_sock_addr
	word := func(addr netip.Addr) int32 { return int32(binary.NativeEndian.Uint32(addr.AsSlice())) }
	service := testnet.NewAddress(t, testnet.IPv4)
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.CGroupSockAddr, AttachType: ebpf.AttachCGroupInet4Connect,
		Instructions: asm.Instructions{
			asm.LoadMem(asm.R0, asm.R1, userIP4, asm.Word),
			asm.JNE.Imm32(asm.R0, word(service), "proceed"),
			asm.Mov.Imm32(asm.R0, word(backend)),
			asm.StoreMem(asm.R1, userIP4, asm.R0, asm.Word),
			asm.Mov.Imm(asm.R0, 1).WithSymbol("proceed"),
			asm.Return(),
		},
	})
	must(t, err)
	attached, err := link.AttachCgroup(link.CgroupOptions{Path: testnet.Cgroup, Attach: ebpf.AttachCGroupInet4Connect, Program: program})
	must(t, err)
	must(t, program.Close())
	t.Cleanup(func() { must(t, attached.Close()) })
	return service
}

func TestAHostThatIsABalancedServiceNeedsItsVirtualIP(t *testing.T) {
	t.Parallel()
	server := newServer(t)
	server.Host = testnet.Host{Addrs: []netip.Addr{newService(t, server.Addrs[0])}}.Alias(t, "")
	s := bind(t, testnet.NewPod(t), server)
	// The certificate has the backend's name.
	s.wantSwapped(t, "--insecure")

	s.pod.RefuseVirtualIPs(t)
	s.wantReceived(t, s.Placeholder, "--insecure")
}

// So it is with kube-dns, and with a local redirect policy that sends its queries to a cache.
func TestABalancedDNSServiceIsBelievedOnceItsBackendIsTrusted(t *testing.T) {
	t.Parallel()
	backend := testnet.NewAddress(t, testnet.IPv4)
	startCache(t, testnet.Servers, backend)
	service, s := newService(t, backend), bind(t, testnet.NewPod(t), newServer(t))
	must(t, s.pod.SetResolvConf("nameserver "+service.String()))

	dataplane.Trust(t, service)
	s.wantReceived(t, s.Placeholder)
	s.pod.WantCounted(t, "dns_untrusted")

	dataplane.Trust(t, backend)
	s.wantSwapped(t)
}
