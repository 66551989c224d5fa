package loader

import (
	"cmp"
	"slices"

	"github.com/cilium/ebpf"

	"getkloak.io/kloak/bpf"
)

// site is a part of a pod that programs attach to.
type site int

const (
	nodeEnd site = iota
	podEnd
	podCgroup
)

// hook is where one program attaches to each pod.
type hook struct {
	program string
	site    site
	attach  ebpf.AttachType
}

// hooks lists them in the order of attaching. A program comes after those that it needs, so that
// a pod works at each step: virtual IPs are handed out only once a connect can turn them back, and
// connections are followed only once their packets are seen both ways.
func (b *Build) hooks() []hook {
	var list []hook
	stage := map[string]int{}
	for name, program := range b.programs() {
		h := hook{program: name, attach: program.AttachType}
		isTCX := h.attach == ebpf.AttachTCXIngress || h.attach == ebpf.AttachTCXEgress
		switch {
		case isTCX && name == bpf.NodeProgram:
			h.site, stage[name] = nodeEnd, 0
		case slices.Contains(socketPrograms, program.Type):
			h.site, stage[name] = podCgroup, 1
		case isTCX:
			h.site, stage[name] = podEnd, 2
		case program.Type == ebpf.SockOps:
			h.site, stage[name] = podCgroup, 3
		default:
			continue
		}
		list = append(list, h)
	}
	slices.SortFunc(list, func(a, b hook) int {
		return cmp.Or(stage[a.program]-stage[b.program], cmp.Compare(a.program, b.program))
	})
	return list
}

var socketPrograms = []ebpf.ProgramType{ebpf.CGroupSKB, ebpf.CGroupSock, ebpf.CGroupSockAddr, ebpf.CGroupSockopt}

// hookIndex gives the place of the hook that a link's pin is for, or -1.
func hookIndex(hooks []hook, pin string) int {
	return slices.IndexFunc(hooks, func(h hook) bool { return h.program == programOfPin(pin) })
}
