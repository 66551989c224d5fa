// Package bpf holds the data plane: the C programs, their compiled objects, and the Go types that
// are generated from the layouts of their maps.
//
// The programs form objects that are compiled and verified apart, and that meet only in the pinned
// maps of common/.
package bpf

//go:generate ../scripts/bpf2go.sh -target bpfel -type reason -type reason_limit -type sign -type sighting -type pod_limit -type pod_flag -type secret_limit -type host_rule_kind -type allow_limit -type allow_wildcard -type place -type rule_limit -type key_limit -type key_cipher -type journal_limit -type journal_word -type journal_flag -type event -type host_rule -type addr -type key State common/state.c

import (
	"fmt"

	"github.com/cilium/ebpf"
	"golang.org/x/sync/errgroup"
)

// NodeProgram is the one tcx program that runs on the node's end of a pod's veth. The other tcx
// programs run on the pod's end, and the cgroup programs on the pod's cgroup, each at the attach
// type of its section. Uprobe programs run where the loader finds their hooks.
const NodeProgram = "patch"

var objects = []func() (*ebpf.CollectionSpec, error){
	LoadState, LoadNames, LoadKeys, LoadPatch, LoadHold,
}

var sizedForOneCPU = []string{PatchMapWorkAreas, KeysMapOutputs}

// Specs returns every object, ready to be loaded. A map whose Pinning is ebpf.PinByName is one
// map, however many objects declare it. Any other belongs to its object alone.
func Specs() ([]*ebpf.CollectionSpec, error) {
	cpus, err := ebpf.PossibleCPU()
	if err != nil {
		return nil, fmt.Errorf("count the CPUs: %w", err)
	}
	specs := make([]*ebpf.CollectionSpec, len(objects))
	var readers errgroup.Group
	for i, load := range objects {
		readers.Go(func() (err error) {
			specs[i], err = load()
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, fmt.Errorf("read the built-in BPF objects: %w", err)
	}
	for _, spec := range specs {
		for _, name := range sizedForOneCPU {
			if m := spec.Maps[name]; m != nil {
				m.MaxEntries *= uint32(cpus)
			}
		}
	}
	return specs, nil
}
