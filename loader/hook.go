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
// a pod works at each step: connections are followed only once their packets are seen both ways,
// and virtual IPs are handed out only once a connect can turn them back.
func (b *Build) hooks() []hook {
	var list []hook
	stage := map[string]int{}
	for _, spec := range b.Specs {
		_, isPatch := spec.Programs[bpf.NodeProgram]
		for name, program := range spec.Programs {
			h := hook{program: name, attach: program.AttachType}
			switch program.Type {
			case ebpf.SchedCLS:
				if h.attach != ebpf.AttachTCXIngress && h.attach != ebpf.AttachTCXEgress {
					continue
				}
				h.site, stage[name] = podEnd, 3
				if name == bpf.NodeProgram {
					h.site, stage[name] = nodeEnd, 0
				} else if isPatch {
					stage[name] = 1
				}
			case ebpf.CGroupSKB, ebpf.CGroupSock, ebpf.CGroupSockAddr, ebpf.CGroupSockopt, ebpf.SockOps:
				h.site, stage[name] = podCgroup, 2
			default:
				continue
			}
			list = append(list, h)
		}
	}
	slices.SortFunc(list, func(a, b hook) int {
		return cmp.Or(stage[a.program]-stage[b.program], cmp.Compare(a.program, b.program))
	})
	return list
}
