package loader

import (
	"fmt"
	stdmaps "maps"
	"runtime"
	"slices"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sync/errgroup"
)

// More would gain nothing, since the largest program takes over a third of the time.
const verifiersMax = 3

// kernelTypes is read once, and is mapped and not copied.
var kernelTypes = btf.NewCache()

// pendingProgram is a program whose object has its maps.
type pendingProgram struct {
	spec  *ebpf.ProgramSpec
	specs map[string]*ebpf.MapSpec
	maps  map[string]*ebpf.Map
}

// addPrograms has the kernel verify the programs side by side, the largest first.
func (ld *load) addPrograms(objects []*ebpf.CollectionSpec) error {
	pending := map[string]pendingProgram{}
	for _, object := range objects {
		if len(object.Programs) == 0 {
			continue
		}
		specs, made, err := ld.objectMaps(object)
		if err != nil {
			return err
		}
		defer made.Close()
		for name, spec := range object.Programs {
			if pending[name].spec != nil {
				return fmt.Errorf("two BPF objects have a program named %s", name)
			}
			pending[name] = pendingProgram{spec, specs, made.Maps}
		}
	}

	var verifiers errgroup.Group
	var mu sync.Mutex
	verifiers.SetLimit(min(runtime.GOMAXPROCS(0), verifiersMax))
	size := func(name string) int { return len(pending[name].spec.Instructions) }
	for _, name := range slices.SortedFunc(stdmaps.Keys(pending), func(a, b string) int { return size(b) - size(a) }) {
		verifiers.Go(func() error {
			program, err := pending[name].load(name)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				ld.programs[name] = program
			}
			return err
		})
	}
	return rejection(verifiers.Wait())
}

// objectMaps makes an object's own maps, and gives them with the pinned ones that it shares.
func (ld *load) objectMaps(object *ebpf.CollectionSpec) (map[string]*ebpf.MapSpec, *ebpf.Collection, error) {
	specs, shared := map[string]*ebpf.MapSpec{}, map[string]*ebpf.Map{}
	for name, original := range object.Maps {
		if original.Type == ebpf.ProgramArray {
			return nil, nil, fmt.Errorf("map %s: tail calls are not supported, since their table would not outlive this process or follow an upgrade", name)
		}
		spec := *original
		if spec.Pinning == ebpf.PinByName {
			shared[name] = ld.maps[name]
			spec.Pinning, spec.MaxEntries, spec.Key, spec.Value = ebpf.PinNone, shared[name].MaxEntries(), nil, nil
		}
		specs[name] = &spec
	}
	made, err := ebpf.NewCollectionWithOptions(&ebpf.CollectionSpec{Maps: specs, Variables: object.Variables},
		ebpf.CollectionOptions{MapReplacements: shared, Cache: kernelTypes})
	return specs, made, rejection(err)
}

func (p pendingProgram) load(name string) (*ebpf.Program, error) {
	alone := &ebpf.CollectionSpec{Maps: map[string]*ebpf.MapSpec{}, Programs: map[string]*ebpf.ProgramSpec{name: p.spec}}
	used := map[string]*ebpf.Map{}
	for _, ins := range p.spec.Instructions {
		if m := ins.Reference(); ins.IsLoadFromMap() && p.maps[m] != nil {
			alone.Maps[m], used[m] = p.specs[m], p.maps[m]
		}
	}
	object, err := ebpf.NewCollectionWithOptions(alone, ebpf.CollectionOptions{MapReplacements: used, Cache: kernelTypes})
	if err != nil {
		return nil, err
	}
	defer object.Close()
	return object.DetachProgram(name), nil
}

func rejection(err error) error {
	if err == nil {
		return nil
	}
	return explainFailure(fmt.Errorf("the kernel rejected this build, and nothing was changed: %w", err))
}
