package maps

import (
	"context"
	"fmt"
	"time"

	"getkloak.io/kloak/bpf"
)

const (
	// The programs add to the journal only while a reader renews its lease.
	watchLease    = 5 * time.Second
	watchInterval = 100 * time.Millisecond
)

// Watch calls handle for each event from now until ctx ends, and then returns nil. Any number of
// watchers may run at once.
func (s *State) Watch(ctx context.Context, handle func(Event)) error {
	var seen map[bpf.StateJournalKey]uint64
	for {
		counts := map[bpf.StateJournalKey]uint64{}
		now := sinceBoot()
		var old []bpf.StateJournalKey
		err := scan(s, bpf.StateMapJournal, func(key *bpf.StateJournalKey, entry *bpf.StateJournalEntry) {
			if key.Flags&bpf.StateJournalFlagJOURNAL_FOR_RECORD == 0 && now-time.Duration(key.Second)*time.Second > watchLease {
				old = append(old, *key)
			}
			if entry.IsWhole == 0 || key.Flags > bpf.StateJournalFlagJOURNAL_FOR_RECORD {
				return
			}
			counts[*key] = entry.Count
			if seen != nil && entry.Count > seen[*key] {
				event := unnamedEvent(&entry.First)
				event.PodName, event.Secret = zeroPadded(entry.Pod[:]), zeroPadded(entry.Secret[:])
				handle(event)
			}
		})
		if err != nil {
			return err
		}
		seen = counts
		for _, key := range old {
			_ = s.Map(bpf.StateMapJournal).Delete(key) // another watcher may have been first
		}
		if err := s.Map(bpf.StateMapJournalWords).Put(bpf.StateJournalWordJOURNAL_WATCHED_UNTIL, uint64(now+watchLease)); err != nil {
			return fmt.Errorf("ask for events: %w", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(watchInterval):
		}
	}
}
