package maps

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/cilium/ebpf"
)

// Maps are read in batches. Besides being quicker, a batch's cursor holds its place while the
// programs delete entries, where a walk from key to key would start again.
const batchSize, batchBytes = 256, 128 << 10

func batches(m *ebpf.Map, keys, values any, visit func(count int)) error {
	var cursor ebpf.MapBatchCursor
	for {
		count, err := m.BatchLookup(&cursor, keys, values, nil)
		if err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return err
		}
		visit(count)
		if err != nil {
			return nil
		}
	}
}

// scan visits each entry of a pinned map. The pointers are good only during the visit.
func scan[K, V any](s *State, name string, visit func(*K, *V)) error {
	m := s.Map(name)
	if m == nil {
		return s.missing(name)
	}
	keys, values := make([]K, batchSize), make([]V, batchSize)
	defer clear(values)
	err := batches(m, keys, values, func(count int) {
		for i := range count {
			visit(&keys[i], &values[i])
		}
	})
	if err != nil {
		return fmt.Errorf("read map %s: %w", name, err)
	}
	return nil
}

// scanIfPinned is scan for a map that the programs of an earlier layout do without.
func scanIfPinned[K, V any](s *State, name string, visit func(*K, *V)) error {
	if s.Map(name) == nil {
		return nil
	}
	return scan(s, name, visit)
}

// scanBytes visits the entries of a keyed map of any layout. A per-CPU value has those of all CPUs.
func scanBytes(m *ebpf.Map, visit func(key, value []byte)) error {
	copies := 1
	if m.Type() == ebpf.PerCPUHash || m.Type() == ebpf.LRUCPUHash {
		copies = ebpf.MustPossibleCPU()
	}
	keySize, valueSize := int(m.KeySize()), copies*int(m.ValueSize())
	// A batch must have room for any one bucket of a hash map.
	size := max(16, min(batchSize, batchBytes/valueSize))
	keys, keyBytes := records(keySize, size)
	values, valueBytes := records(int(m.ValueSize()), copies*size)
	defer clear(valueBytes)
	return batches(m, keys, values, func(count int) {
		for i := range count {
			visit(keyBytes[i*keySize:][:keySize], valueBytes[i*valueSize:][:valueSize])
		}
	})
}

// records makes a [][size]byte, which is what a batch wants, and a flat view of it.
func records(size, count int) (any, []byte) {
	slice := reflect.MakeSlice(reflect.SliceOf(reflect.ArrayOf(size, reflect.TypeFor[byte]())), count, count)
	return slice.Interface(), unsafe.Slice((*byte)(slice.UnsafePointer()), size*count)
}

func isKeyed(t ebpf.MapType) bool {
	switch t {
	case ebpf.Hash, ebpf.LRUHash, ebpf.PerCPUHash, ebpf.LRUCPUHash, ebpf.LPMTrie:
		return true
	}
	return false
}

// bytesOf views a generated struct, which has no hidden padding, as the kernel sees it.
func bytesOf[T any](v *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
}

// zeroPadded reads a text that is padded with zeros.
func zeroPadded(b []byte) string {
	text, _, _ := bytes.Cut(b, []byte{0})
	return string(text)
}
