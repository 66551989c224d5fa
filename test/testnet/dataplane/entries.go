package dataplane

import (
	"bytes"
	"encoding/binary"
	"errors"
	stdmaps "maps"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/test/testnet"
)

// WhileFull calls f while entries of no pod fill one of the node's maps.
func WhileFull(t testing.TB, name string, f func()) {
	t.Helper()
	m := Loader.State().Map(name)
	key := func(n uint32) []byte {
		return binary.BigEndian.AppendUint32(bytes.Repeat([]byte{0xff}, int(m.KeySize())-4), n)
	}
	empty, count := make([]byte, m.ValueSize()), uint32(0)
	defer func() {
		for n := range count {
			testnet.Must(t, m.Delete(key(n)))
		}
	}()
	// The kernel refills its cache of elements a moment after it has run out.
	for err := error(nil); !errors.Is(err, unix.E2BIG); {
		if err = m.Put(key(count), empty); err == nil {
			count++
		} else if !errors.Is(err, unix.E2BIG) && !errors.Is(err, unix.ENOMEM) {
			t.Fatal(err)
		}
	}
	f()
}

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
