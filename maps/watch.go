package maps

import (
	"context"
	"time"

	"getkloak.io/kloak/bpf"
)

const (
	// The programs add to the journal only while a reader renews its lease. One that takes longer
	// has missed entries too, since the last of a second stay a second less than journalRetention.
	watchLease    = journalRetention - time.Second
	watchInterval = 200 * time.Millisecond
)

// Watch is Follow for a caller that has no use for gaps.
func (s *State) Watch(ctx context.Context, handle func(Event)) error {
	return s.Follow(ctx, func(batch Batch) {
		for _, event := range batch.Events {
			handle(event)
		}
	})
}

// Follow gives handle all events from now until ctx ends, and then returns nil. Any number of
// watchers may run at once, beside the record.
func (s *State) Follow(ctx context.Context, handle func(Batch)) error {
	var seen map[bpf.StateJournalKey]uint64
	var renewed time.Duration
	for {
		isLast, now := ctx.Err() != nil, sinceBoot()
		batch := newBatch()
		if away := now - renewed; seen != nil && away > watchLease {
			batch.Gaps = []Gap{{Time: time.Now().Add(-away), Cause: GapNoReader, Last: time.Now()}}
		}
		counts := map[bpf.StateJournalKey]uint64{}
		err := s.readJournal(func(key *bpf.StateJournalKey, entry *bpf.StateJournalEntry) {
			counts[*key] = entry.Count
			// What the record's writer has missed has other entries for watchers.
			if seen != nil && entry.Count > seen[*key] && key.Flags&bpf.StateJournalFlagJOURNAL_MISSED == 0 {
				batch.add(key, entry, entry.Count-seen[*key])
			}
		})
		if err != nil {
			return err
		}
		seen, renewed = counts, now
		if err := s.setJournalWord(bpf.StateJournalWordJOURNAL_WATCHED_UNTIL, uint64(sinceBoot()+watchLease)); err != nil {
			return err
		}
		batch.sort()
		handle(batch)
		if isLast {
			return nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(watchInterval):
		}
	}
}
