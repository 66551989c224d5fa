package maps

import (
	"errors"
	"fmt"
	"hash"
	"math/rand/v2"

	"github.com/cilium/ebpf"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps/secrets"
)

// store is the `secrets`, `values` and `allow_lists` maps, whose entries are added and deleted but never changed.
type store struct {
	state  *State
	ids    map[digest]uint64   // of the entries that are complete
	chunks map[uint64][]uint64 // by id, also of what a killed Sync left half written
	names  map[uint64]string   // by id
	ruled  map[uint64]bool
}

func readStore(s *State) (*store, error) {
	st := &store{state: s, ids: map[digest]uint64{}, chunks: map[uint64][]uint64{}, names: map[uint64]string{}, ruled: map[uint64]bool{}}
	sums := map[uint64]hash.Hash{}
	err := scan(s, bpf.StateMapSecrets, func(id *uint64, record *bpf.StateSecret) {
		// What a later release keeps there must not make a rollback replace every secret.
		clear(record.Reserved[:])
		sums[*id], st.names[*id], st.chunks[*id] = newDigest(record), zeroPadded(record.Name[:]), nil
	})
	if err != nil {
		return nil, err
	}
	err = scan(s, bpf.StateMapAllowLists, func(id *uint64, list *bpf.StateAllowList) {
		st.chunks[*id], st.ruled[*id] = nil, true
		if sum := sums[*id]; sum != nil {
			sum.Write(bytesOf(list))
		}
	})
	if err != nil {
		return nil, err
	}
	values := map[bpf.StateValueKey]*bpf.StateValueChunk{}
	err = scan(s, bpf.StateMapValues, func(key *bpf.StateValueKey, chunk *bpf.StateValueChunk) {
		st.chunks[key.Secret] = append(st.chunks[key.Secret], key.Chunk)
		values[*key] = new(*chunk)
	})
	for id, sum := range sums {
		for key := (bpf.StateValueKey{Secret: id}); values[key] != nil; key.Chunk++ {
			sum.Write(bytesOf(values[key]))
		}
		st.ids[digest(sum.Sum(nil))] = id
	}
	return st, err
}

// add gives the id of an entry, which it writes if it is new: the rules and the value first, so that whoever
// finds the secret finds all of it.
func (st *store) add(e *entry) (uint64, error) {
	if id, ok := st.ids[e.digest]; ok {
		return id, nil
	}
	// Layout 1 has no context. To replace its entry would look like a rotation to open connections.
	if record := e.record(); e.Context == "" && record.Context != 0 {
		record.Context = 0
		if id, ok := st.ids[e.digestWith(record)]; ok {
			return id, nil
		}
	}
	var id uint64
	for id == 0 || in(st.chunks)(id) {
		id = rand.Uint64()
	}
	if len(e.Policy.Allow) > 0 {
		if err := write(st.state, bpf.StateMapAllowLists, "values with rules", id, *secrets.AllowRecord(e.Policy.Allow)); err != nil {
			return 0, err
		}
		st.chunks[id], st.ruled[id] = nil, true
	}
	for i, chunk := range e.chunks() {
		key := bpf.StateValueKey{Secret: id, Chunk: uint64(i)}
		if err := write(st.state, bpf.StateMapValues, "pieces of values, of 256 bytes each", key, chunk); err != nil {
			return 0, err
		}
		st.chunks[id] = append(st.chunks[id], key.Chunk)
	}
	if err := write(st.state, bpf.StateMapSecrets, "values", id, e.record()); err != nil {
		return 0, err
	}
	st.ids[e.digest], st.names[id] = id, e.Name
	return id, nil
}

// readHeld gives what a binding swaps, and how often it has. It gives nil if a part is missing.
func (s *State) readHeld(key bpf.StateBindingKey) (h *held, swaps uint64, err error) {
	var binding bpf.StateBinding
	var record bpf.StateSecret
	var letters, value []byte
	if err = s.Map(bpf.StateMapBindings).Lookup(bytesOf(&key), bytesOf(&binding)); err == nil {
		err = s.Map(bpf.StateMapSecrets).Lookup(binding.Secret, bytesOf(&record))
	}
	for at := (bpf.StateValueKey{Secret: binding.Secret}); err == nil && len(letters) < int(record.Length); at.Chunk++ {
		var chunk bpf.StateValueChunk
		err = s.Map(bpf.StateMapValues).Lookup(bytesOf(&at), bytesOf(&chunk))
		letters, value = append(letters, chunk.Placeholder[:]...), append(value, chunk.Value[:]...)
	}
	switch {
	case errors.Is(err, ebpf.ErrKeyNotExist):
		return nil, 0, nil
	case err != nil:
		return nil, 0, fmt.Errorf("read an earlier placeholder: %w", err)
	}
	return &held{
		name: zeroPadded(record.Name[:]), letters: string(letters[:record.Length]), value: string(value[:record.Length-record.Shortfall]),
		public: public{record.PrefixLength, record.Context},
	}, binding.Swaps, nil
}

func (st *store) prune(keep func(uint64) bool) error {
	for sum, id := range st.ids {
		if !keep(id) {
			delete(st.ids, sum)
		}
	}
	for id, chunks := range st.chunks {
		if keep(id) {
			continue
		}
		if err := st.state.remove(bpf.StateMapSecrets, id); err != nil {
			return err
		}
		for _, chunk := range chunks {
			if err := st.state.remove(bpf.StateMapValues, bpf.StateValueKey{Secret: id, Chunk: chunk}); err != nil {
				return err
			}
		}
		if st.ruled[id] {
			if err := st.state.remove(bpf.StateMapAllowLists, id); err != nil {
				return err
			}
		}
		delete(st.ruled, id)
		delete(st.chunks, id)
		delete(st.names, id)
	}
	return nil
}
