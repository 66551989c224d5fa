package maps

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cilium/ebpf"

	"getkloak.io/kloak/bpf"
)

// An entry stays so long after its second has begun, for the watchers.
const journalRetention = 3 * time.Second

// Batch is a stretch of the journal. Each list is in the order of time.
type Batch struct {
	Events []Event
	Gaps   []Gap

	boot time.Time
}

// newBatch reads the clock anew, since that may be set while a reader runs.
func newBatch() Batch { return Batch{boot: readBootTime()} }

// Gap stands for events that were lost. What is not known of them is zero.
type Gap struct {
	Time    time.Time `json:"time"`
	Cause   GapCause  `json:"lost"`
	PodName string    `json:"pod,omitempty"`
	Count   uint64    `json:"count,omitempty"`
	Last    time.Time `json:"last,omitzero"`
}

// GapCause says why events were lost.
type GapCause string

// The causes of a gap.
const (
	GapNoReader GapCause = "no_reader"    // the reader was not running, or was held up
	GapPodLimit GapCause = "pod_limit"    // the pod had too many different events in one second
	GapFull     GapCause = "journal_full" // the kernel had no room
)

// add takes in the last `count` events of an entry.
func (b *Batch) add(key *bpf.StateJournalKey, entry *bpf.StateJournalEntry, count uint64) {
	event := unnamedEvent(&entry.First)
	event.PodName, event.Secret, event.Count = zeroPadded(entry.Pod[:]), zeroPadded(entry.Secret[:]), count
	event.Time = b.boot.Add(time.Duration(entry.First.Event.Time))
	if last := b.boot.Add(time.Duration(entry.Last)); count > 1 {
		event.Last = last
	} else {
		event.Time = last
	}
	gap := Gap{Time: event.Time, PodName: event.PodName, Count: count, Last: event.Last}
	switch {
	case key.Flags&bpf.StateJournalFlagJOURNAL_MISSED != 0:
		gap.Cause = GapNoReader
	case key.Flags&bpf.StateJournalFlagJOURNAL_EXCESS != 0:
		gap.Cause = GapPodLimit
	default:
		b.Events = append(b.Events, event)
		return
	}
	b.Gaps = append(b.Gaps, gap)
}

func (b *Batch) sort() {
	slices.SortFunc(b.Events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	slices.SortFunc(b.Gaps, func(a, b Gap) int { return a.Time.Compare(b.Time) })
}

func isForRecord(key *bpf.StateJournalKey) bool {
	return key.Flags&bpf.StateJournalFlagJOURNAL_FOR_RECORD != 0
}

// readJournal visits the entries that are whole, and deletes those that no reader needs any more.
func (s *State) readJournal(visit func(*bpf.StateJournalKey, *bpf.StateJournalEntry)) error {
	until, untilErr := s.journalWord(bpf.StateJournalWordJOURNAL_RECORDED_UNTIL)
	recorded, recordedErr := s.journalWord(bpf.StateJournalWordJOURNAL_SECONDS_RECORDED)
	journal := s.Map(bpf.StateMapJournal)
	if untilErr != nil || recordedErr != nil || journal == nil {
		return cmp.Or(untilErr, recordedErr, s.missing(bpf.StateMapJournal))
	}
	// This saves an idle node the buffers of a scan.
	if errors.Is(journal.NextKey(nil, new(bpf.StateJournalKey)), ebpf.ErrKeyNotExist) {
		return nil
	}
	now := sinceBoot()
	var old []bpf.StateJournalKey
	err := scan(s, bpf.StateMapJournal, func(key *bpf.StateJournalKey, entry *bpf.StateJournalEntry) {
		if entry.IsWhole != 0 {
			visit(key, entry)
		}
		isAwaited := until != 0 && isForRecord(key) && uint64(key.Second) >= recorded
		if !isAwaited && now-time.Duration(key.Second)*time.Second > journalRetention {
			old = append(old, *key)
		}
	})
	for _, key := range old {
		// Another reader may have been first.
		if err := journal.Delete(&key); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return fmt.Errorf("delete from map %s: %w", bpf.StateMapJournal, err)
		}
	}
	return err
}

func (s *State) journalWord(which bpf.StateJournalWord) (word uint64, err error) {
	words := s.Map(bpf.StateMapJournalWords)
	if words == nil {
		return 0, s.missing(bpf.StateMapJournalWords)
	}
	if err := words.Lookup(which, &word); err != nil {
		return 0, fmt.Errorf("read map %s: %w", bpf.StateMapJournalWords, err)
	}
	return word, nil
}

func (s *State) setJournalWord(which bpf.StateJournalWord, word uint64) error {
	words := s.Map(bpf.StateMapJournalWords)
	if words == nil {
		return s.missing(bpf.StateMapJournalWords)
	}
	if err := words.Put(which, word); err != nil {
		return fmt.Errorf("write map %s: %w", bpf.StateMapJournalWords, err)
	}
	return nil
}
