package maps

import (
	"cmp"
	"time"

	"getkloak.io/kloak/bpf"
)

const (
	// RecordLease is how long the kernel keeps events for a Recorder that does not come back. Of
	// later ones it keeps each pod's number.
	RecordLease = 10 * time.Second
	// By then, the programs have finished with the events of a moment.
	settleTime = 100 * time.Millisecond
)

// Recorder takes each swap, refusal and masking out of the journal, a second at a time. Its place
// is kept in the kernel, where the next one finds it. An installation has one at a time.
type Recorder struct {
	state *State
	until time.Duration // of the lease
}

// StartRecord has the programs keep events from now on, and until StopRecord.
func (s *State) StartRecord() (*Recorder, error) {
	r := &Recorder{state: s}
	return r, r.renew()
}

// StopRecord says that no record is wanted, so that what goes unrecorded makes no gap.
func (s *State) StopRecord() error {
	if err := s.setJournalWord(bpf.StateJournalWordJOURNAL_RECORDED_UNTIL, 0); err != nil {
		return err
	}
	return s.readJournal(func(*bpf.StateJournalKey, *bpf.StateJournalEntry) {}) // frees what was kept
}

func (r *Recorder) renew() error {
	r.until = sinceBoot() + RecordLease
	return r.state.setJournalWord(bpf.StateJournalWordJOURNAL_RECORDED_UNTIL, uint64(r.until))
}

// Delay gives the time until Take can have all that has happened so far.
func (r *Recorder) Delay() time.Duration {
	return time.Second - sinceBoot()%time.Second + settleTime
}

// Take gives write the seconds that have ended. If that fails, the next call offers them again.
func (r *Recorder) Take(write func(Batch) error) error {
	// Once the lease is over, the programs count what is missed under the second in which it ended.
	if err := r.take(uint64(min(sinceBoot()-settleTime, r.until)/time.Second), write); err != nil {
		return err
	}
	return r.renew()
}

// Finish gives write all that is left, and stops the record. The pods must have ended.
func (r *Recorder) Finish(write func(Batch) error) error {
	return cmp.Or(r.take(uint64(sinceBoot()/time.Second)+1, write), r.state.StopRecord())
}

// take is for the seconds before `end`.
func (r *Recorder) take(end uint64, write func(Batch) error) error {
	s := r.state
	start, startErr := s.journalWord(bpf.StateJournalWordJOURNAL_SECONDS_RECORDED)
	dropped, droppedErr := s.journalWord(bpf.StateJournalWordJOURNAL_DROPPED)
	known, knownErr := s.journalWord(bpf.StateJournalWordJOURNAL_DROPPED_RECORDED)
	batch := newBatch()
	err := s.readJournal(func(key *bpf.StateJournalKey, entry *bpf.StateJournalEntry) {
		if second := uint64(key.Second); isForRecord(key) && start <= second && second < end {
			batch.add(key, entry, entry.Count)
		}
	})
	if err := cmp.Or(startErr, droppedErr, knownErr, err); err != nil {
		return err
	}
	if dropped > known {
		batch.Gaps = append(batch.Gaps, Gap{Time: time.Now(), Cause: GapFull, Count: dropped - known})
	}
	batch.sort()
	if err := write(batch); err != nil {
		return err
	}
	return cmp.Or(
		s.setJournalWord(bpf.StateJournalWordJOURNAL_SECONDS_RECORDED, max(start, end)),
		s.setJournalWord(bpf.StateJournalWordJOURNAL_DROPPED_RECORDED, dropped),
	)
}
