package dataplane

import (
	stdmaps "maps"
	"slices"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

// Entries gives the pod's keys in a map whose keys are a pod and a number.
func (p *Pod) Entries(t testing.TB, name string) [][2]uint64 {
	t.Helper()
	var key [2]uint64
	var value []byte
	// A walk starts again when another pod's entry is deleted under it.
	found := map[[2]uint64]bool{}
	entries := Loader.State().Map(name).Iterate()
	for entries.Next(&key, &value) {
		if key[0] == uint64(p.Network.ID) {
			found[key] = true
		}
	}
	testnet.Must(t, entries.Err())
	return slices.Collect(stdmaps.Keys(found))
}
