package loader

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	stdmaps "maps"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps"
)

// Build is the BPF objects of one release, and the layout versions that go with them.
type Build struct {
	Specs                []*ebpf.CollectionSpec
	Layout, OldestLayout int // see maps.LayoutVersion
}

// BuiltIn returns a fresh copy of the objects that are compiled into this program.
func BuiltIn() (*Build, error) {
	specs, err := bpf.Specs()
	if err != nil {
		return nil, err
	}
	return &Build{Specs: specs, Layout: maps.LayoutVersion, OldestLayout: maps.OldestLayout}, nil
}

// ForOnePod makes the large tables smaller, since clearing them is much of a first install's time.
// Each still holds all that one pod may have.
func (b *Build) ForOnePod() *Build {
	const enough = uint32(bpf.PatchConnectionLimitPOD_CONNECTIONS_MAX)
	for _, spec := range b.Specs {
		for _, m := range spec.Maps {
			if m.Type == ebpf.Hash && m.MaxEntries > enough {
				m.MaxEntries = max(m.MaxEntries/8, enough)
			}
		}
	}
	return b
}

// pinnedMaps gives each pinned map once.
func (b *Build) pinnedMaps() map[string]*ebpf.MapSpec {
	pinned := map[string]*ebpf.MapSpec{}
	for _, spec := range b.Specs {
		for name, m := range spec.Maps {
			if m.Pinning == ebpf.PinByName && pinned[name] == nil {
				pinned[name] = m
			}
		}
	}
	return pinned
}

func (b *Build) programs() map[string]*ebpf.ProgramSpec {
	programs := map[string]*ebpf.ProgramSpec{}
	for _, spec := range b.Specs {
		stdmaps.Copy(programs, spec.Programs)
	}
	return programs
}

// Digest differs between builds that would load differently.
func (b *Build) Digest() string {
	sum := sha256.New()
	_, _ = fmt.Fprintln(sum, b.Layout, b.OldestLayout)
	for _, spec := range b.Specs {
		for _, name := range slices.Sorted(stdmaps.Keys(spec.Maps)) {
			m := spec.Maps[name]
			_, _ = fmt.Fprintln(sum, name, m.Type, m.KeySize, m.ValueSize, m.MaxEntries, m.Flags, m.Pinning)
			for _, entry := range m.Contents {
				_, _ = fmt.Fprintf(sum, "%v %x\n", entry.Key, entry.Value)
			}
		}
		for _, name := range slices.Sorted(stdmaps.Keys(spec.Variables)) {
			_, _ = fmt.Fprintf(sum, "%s %x\n", name, spec.Variables[name].Value)
		}
		for _, name := range slices.Sorted(stdmaps.Keys(spec.Programs)) {
			digestProgram(sum, spec.Programs[name])
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

func digestProgram(sum io.Writer, program *ebpf.ProgramSpec) {
	text := fmt.Appendln(nil, program.Name, program.Type, program.AttachType, program.Flags)
	for i := range program.Instructions {
		ins := &program.Instructions[i]
		text = binary.LittleEndian.AppendUint64(text, uint64(ins.OpCode)<<32|uint64(ins.Dst)<<24|uint64(ins.Src)<<16|uint64(uint16(ins.Offset)))
		text = binary.LittleEndian.AppendUint64(text, uint64(ins.Constant))
		text = append(text, ins.Reference()...)
		if relocation := btf.CORERelocationMetadata(ins); relocation != nil {
			text = append(text, relocation.String()...)
		}
	}
	_, _ = sum.Write(text)
}
