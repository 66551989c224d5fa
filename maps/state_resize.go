package maps

import (
	"cmp"
	"fmt"

	"github.com/cilium/ebpf"

	"getkloak.io/kloak/bpf"
)

// IsSecretsMap reports whether a map holds secrets, their rules or their bindings. Only a Sync adds
// to such a map or deletes from it, so an upgrade can copy it into one of another size.
func IsSecretsMap(name string) bool {
	switch name {
	case bpf.StateMapSecrets, bpf.StateMapValues, bpf.StateMapBindings, bpf.StateMapHeaderNames,
		bpf.StateMapNameRules, bpf.StateMapPodRules, bpf.StateMapPodNetworks, bpf.StateMapAllowLists:
		return true
	}
	return false
}

// CopySecretsMap fills the map that is to take another's place.
func CopySecretsMap(name string, from, to *ebpf.Map) error {
	var failure error
	err := scanBytes(from, func(key, value []byte) {
		failure = cmp.Or(failure, to.Put(key, value))
	})
	if err := cmp.Or(err, failure); err != nil {
		return fmt.Errorf("copy map %s into one of %d entries: %w", name, to.MaxEntries(), err)
	}
	return nil
}

// CountEntries counts those of a hash map or a trie.
func CountEntries(m *ebpf.Map) (count int, err error) {
	err = scanBytes(m, func(_, _ []byte) { count++ })
	return count, err
}
