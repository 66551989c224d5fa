package audit_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/audit"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func isGap(line audit.Line) bool { return line.Kind == audit.Gap }

// Together the busy pods are past the node's limit.
func TestBusyPodsAreSummedAndCrowdNobodyOut(t *testing.T) {
	const pods, requests = 12, 1000
	r, quiet := startRecord(t), bind(t, dataplane.Spec{})
	busy := make([]story, pods)
	for i := range busy {
		busy[i] = bind(t, dataplane.Spec{})
	}
	var running sync.WaitGroup
	start := time.Now()
	for i, s := range busy {
		client := s.client(t, i%2 == 0)
		running.Go(func() {
			for n := range requests {
				s.send(t, client, "GET", fmt.Sprint("/item/", n))
			}
		})
	}
	client := quiet.client(t, false)
	var wanted []string
	for n := range 20 {
		time.Sleep(100 * time.Millisecond)
		quiet.send(t, client, "GET", fmt.Sprint("/quiet/", n))
		wanted = append(wanted, fmt.Sprint("swap swapped auth GET /quiet/", n))
	}
	running.Wait()
	seconds := int(time.Since(start)/time.Second) + 2

	wantLines(t, r.await(t, quiet, 20), wanted...)
	for _, s := range busy {
		want(t, "the number of values that arrived", s.swapped(), requests)
		lines := r.await(t, s, requests)
		want(t, "the number of gaps", len(where(lines, isGap)), 0)
		if limit := seconds * int(bpf.StateJournalLimitJOURNAL_POD_DETAILED+1); len(lines) > limit {
			t.Errorf("a busy pod has %d lines, want at most %d", len(lines), limit)
		}
	}
}

func TestEqualRequestsOfABusyPodShareALine(t *testing.T) {
	const requests = 2000
	r, s := startRecord(t), bind(t, dataplane.Spec{})
	client := s.client(t, true)
	for n := range requests {
		s.send(t, client, "GET", fmt.Sprint("/same?page=", n))
	}
	want(t, "the number of values that arrived", s.swapped(), requests)
	lines := r.await(t, s, requests)
	want(t, "whether most are summed", len(lines) < requests/2, true)
	for _, l := range lines {
		if l.Path != "/same" || (l.Count > 1) != l.Last.After(l.Time) || l.Last.Sub(l.Time) > time.Second {
			t.Errorf("a line is %+v", l)
		}
	}
	testnet.Eventually(t, "the journal to be empty", func() bool {
		key, err := dataplane.Loader.State().Map(bpf.StateMapJournal).NextKeyBytes(nil)
		return key == nil && err == nil
	})
}

func TestWhatIsPastAPodsLimitIsCounted(t *testing.T) {
	const secrets, requests = 60, 100
	r, s := startRecord(t), bind(t, dataplane.Spec{In: "body"})
	all, body := []*dataplane.Secret{s.Secret}, s.Placeholder
	for len(all) < secrets {
		secret := dataplane.NewSecret(t, dataplane.Spec{Hosts: s.server.Name, In: "body"})
		all, body = append(all, secret), body+" "+secret.Placeholder
	}
	s.pod.Bind(t, all...)
	client := s.client(t, false)
	for n := range requests {
		s.sendWith(t, client, "POST", fmt.Sprint("/item/", n), "", body)
	}
	want(t, "the number of requests with the value", s.swapped(), requests)
	gaps := where(r.await(t, s, secrets*requests), isGap)
	if len(gaps) == 0 || gaps[0].Reason != "pod_limit" {
		t.Errorf("the gaps are %+v, want one for the pod's limit", gaps)
	}
}

func TestTheNextWriterGoesOnAndMarksWhatWasLost(t *testing.T) {
	first, s := startRecord(t), bind(t, dataplane.Spec{})
	client := s.client(t, false)
	s.send(t, client, "GET", "/written")
	first.await(t, s, 1)
	first.Leave()
	s.send(t, client, "GET", "/kept")
	time.Sleep(maps.RecordLease)
	from := time.Now()
	for range 5 {
		s.send(t, client, "GET", "/lost")
	}
	to := time.Now()

	second := startRecord(t)
	s.send(t, client, "GET", "/resumed")
	want(t, "the number of values that arrived", s.swapped(), 8)
	lines := second.await(t, s, 7)
	wantLines(t, lines, "swap swapped auth GET /kept", "gap no_reader   ", "swap swapped auth GET /resumed")
	if gap := lines[1]; gap.Count != 5 || gap.Time.Before(from) || gap.Last.After(to) {
		t.Errorf("five requests between %s and %s gave %+v", from, to, gap)
	}
}

// disk takes so many lines, and is then full.
type disk struct {
	record *record
	room   atomic.Int32
}

func (d *disk) Write(line []byte) (int, error) {
	if d.room.Add(-1) < 0 {
		return 0, syscall.ENOSPC
	}
	return d.record.text.Write(line)
}

func TestAFullDiskIsReportedAndRepeatsNoLine(t *testing.T) {
	r, s := &record{}, bind(t, dataplane.Spec{})
	output, warnings := &disk{record: r}, make(chan error, 10)
	output.room.Store(1)
	r.start(t, audit.Options{Output: output, Warn: func(err error) { warnings <- err }})
	client := s.client(t, false)
	for _, path := range []string{"/a", "/b", "/c"} {
		s.send(t, client, "GET", path)
	}
	testnet.Eventually(t, "a warning", func() bool { return len(warnings) > 0 })
	want(t, "whether it names the cause", strings.Contains((<-warnings).Error(), "no space"), true)
	output.room.Store(100)
	wantLines(t, r.await(t, s, 3), "swap swapped auth GET /a", "swap swapped auth GET /b", "swap swapped auth GET /c")
}

func TestEachWatcherSeesEverythingBesideTheRecord(t *testing.T) {
	const requests = 500
	r, s := startRecord(t), bind(t, dataplane.Spec{})
	ctx, stop := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	var seen [3]uint64
	for i := range seen {
		started := make(chan struct{})
		isStarted := sync.OnceFunc(func() { close(started) })
		watching.Go(func() {
			defer isStarted()
			err := dataplane.Loader.State().Follow(ctx, func(batch maps.Batch) {
				isStarted()
				for _, event := range batch.Events {
					if event.Pod == s.pod.Network.ID && event.Reason.String() == "swapped" && event.Path == "/watched" {
						seen[i] += event.Count
					}
				}
			})
			if err != nil {
				t.Error(err)
			}
		})
		<-started
	}
	client := s.client(t, true)
	for range requests {
		s.send(t, client, "GET", "/watched")
		time.Sleep(time.Millisecond)
	}
	stop()
	watching.Wait()
	want(t, "the number of values that arrived", s.swapped(), requests)
	want(t, "what the watchers saw", seen, [3]uint64{requests, requests, requests})
	r.await(t, s, requests)
}

func TestEventsThatFindNoRoomAreAGap(t *testing.T) {
	const count = 3
	r, s := startRecord(t), bind(t, dataplane.Spec{})
	client := s.client(t, false)
	// Or an earlier test's entries would expire, and make room.
	testnet.Eventually(t, "an empty journal", func() bool {
		key, err := dataplane.Loader.State().Map("journal").NextKeyBytes(nil)
		return key == nil && err == nil
	})
	dataplane.WhileFull(t, "journal", func() {
		for range count {
			s.send(t, client, http.MethodGet, "/")
		}
	})
	want(t, "the number of swaps", s.swapped(), count)
	var lost uint64
	testnet.Eventually(t, "the gap", func() bool {
		lost = sum(where(r.lines(t), func(line audit.Line) bool { return line.Reason == "journal_full" }))
		return lost >= count
	})
	want(t, "the number of lost events", lost, count)
}

func TestAWatcherThatFallsBehindIsTold(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var gaps [][]maps.Gap
	testnet.Must(t, dataplane.Loader.State().Follow(ctx, func(batch maps.Batch) {
		if gaps = append(gaps, batch.Gaps); len(gaps) == 1 {
			time.Sleep(2100 * time.Millisecond)
			stop()
		}
	}))
	stop()
	if len(gaps[0]) != 0 || len(gaps[1]) != 1 || gaps[1][0].Cause != maps.GapNoReader || gaps[1][0].Last.Sub(gaps[1][0].Time) < 2*time.Second {
		t.Errorf("the gaps before and after the pause are %+v", gaps)
	}
}
