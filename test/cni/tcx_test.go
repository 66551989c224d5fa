package cni_test

import (
	"encoding/binary"
	"os/exec"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/test/testnet"
)

// routeInBPF does what Cilium's host routing does. The pod's IPv4 packets go from its veth straight
// to the uplink, and those for it straight to its own end, so the node's stack sees neither.
func routeInBPF(t *testing.T, pod *testnet.Pod, anchor link.Anchor) {
	const sourceOffset, destinationOffset = 26, 30
	ifAddress := func(offset int32, then ...asm.Instruction) asm.Instructions {
		return append(asm.Instructions{
			asm.Mov.Reg(asm.R6, asm.R1),
			asm.LoadAbs(offset, asm.Word),
			asm.JNE.Imm32(asm.R0, int32(binary.BigEndian.Uint32(pod.IPv4.AsSlice())), "next"),
		}, append(then, asm.Return())...)
	}
	testnet.AttachIngress(t, pod.VethIndex, anchor, ifAddress(sourceOffset,
		asm.Mov.Imm(asm.R1, testnet.UplinkIndex), asm.Mov.Imm(asm.R2, 0), asm.Mov.Imm(asm.R3, 0), asm.Mov.Imm(asm.R4, 0),
		asm.FnRedirectNeigh.Call()))
	testnet.AttachIngress(t, testnet.UplinkIndex, link.Head(), ifAddress(destinationOffset,
		asm.Mov.Imm(asm.R1, int32(pod.VethIndex)), asm.Mov.Imm(asm.R2, 0), asm.FnRedirectPeer.Call()))
}

// newUnroutedPod makes a pod whose packets the node's stack does not forward.
func newUnroutedPod(t *testing.T) *testnet.Pod {
	pod := testnet.NewPod(t)
	must(t, testnet.Node.Nft(`table ip %[1]s {
			chain through { type filter hook forward priority 0; iifname %[1]s drop; oifname %[1]s drop; }
		}`, pod.Veth))
	return pod
}

// Cilium and Calico attach at the tail: when the pod is made, and again if they have lost their link.
func TestSwapBesideACNIThatRoutesInBPF(t *testing.T) {
	t.Parallel()
	t.Run("attached first", func(t *testing.T) {
		pod := newUnroutedPod(t)
		routeInBPF(t, pod, link.Tail())
		bind(t, pod, newServer(t)).wantSwapped(t)
	})
	t.Run("attached later", func(t *testing.T) {
		s := bind(t, newUnroutedPod(t), newServer(t))
		routeInBPF(t, s.pod.Pod, link.Tail())
		s.wantSwapped(t)
	})
}

func TestAProgramThatRedirectsAheadOfPatchLeavesThePlaceholder(t *testing.T) {
	t.Parallel()
	s := bind(t, newUnroutedPod(t), newServer(t))
	routeInBPF(t, s.pod.Pod, link.Head())
	s.wantReceived(t, s.Placeholder)
	s.pod.WantCounted(t, "dns_unsolicited")
}

// The AWS network policy agent and older Calico attach tc filters, which run after all of tcx.
func TestATCFilterStillHasTheLastWord(t *testing.T) {
	t.Parallel()
	s := bind(t, testnet.NewPod(t), newServer(t))
	must(t, netlink.QdiscAdd(&netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: s.pod.VethIndex, Parent: netlink.HANDLE_CLSACT}}))
	filter := func(verdict netlink.TcAct) {
		program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
			Type: ebpf.SchedCLS, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, int32(verdict)), asm.Return()},
		})
		must(t, err)
		must(t, netlink.FilterReplace(&netlink.BpfFilter{Fd: program.FD(), DirectAction: true, FilterAttrs: netlink.FilterAttrs{
			LinkIndex: s.pod.VethIndex, Parent: netlink.HANDLE_MIN_INGRESS, Handle: 1, Priority: 1, Protocol: unix.ETH_P_IP,
		}}))
		must(t, program.Close())
	}
	filter(netlink.TC_ACT_OK)
	s.wantSwapped(t)

	conn := s.pod.DialTLS(t, s.server)
	filter(netlink.TC_ACT_SHOT)
	must(t, conn.Send(s.server.Get("X-Api-Key: "+s.Placeholder)))
	testnet.Eventually(t, "the filter to drop the patched request", func() bool {
		statistics := testnet.Output(t, exec.Command("tc", "-s", "qdisc", "show", "dev", s.pod.Veth, "ingress"))
		return s.pod.Count(t, "swapped") == 2 && !strings.Contains(statistics, "dropped 0,")
	})
	if requests := s.server.Take(); len(requests) > 0 {
		t.Errorf("%d requests passed the filter", len(requests))
	}
}
