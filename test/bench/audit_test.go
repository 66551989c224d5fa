//go:build bench

package bench

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/bench/report"
	"getkloak.io/kloak/test/testnet"
)

type auditLoad struct {
	key, title, path string
	plan
	pause time.Duration // before each turn
}

var (
	varyingPath = "/v1/charges/ch_" + strings.Repeat("#", 24)
	busyPlan    = plan{rounds: 7, turns: 100, batch: 32, warmUp: 300}

	auditLoads = []auditLoad{
		{"", "one path", "/v1/charges", busyPlan, 0},
		{"_paths", "a new path each time", varyingPath, busyPlan, 0},
		// At this pace a pod stays below its limit, so nothing is summed.
		{"_unsummed", "a new path and a line each time", varyingPath, plan{rounds: 7, turns: 10, batch: 16, warmUp: 16}, 100 * time.Millisecond},
	}
)

// auditRecord compares the BPF time of two clients of one pod. The record is on in the turns of one.
func auditRecord(t *testing.T) {
	r, program := installTimed(t, "timed").kloak(t, startAPI(t), "auth"), tool(t, "go")
	for _, protocol := range []struct{ kind, name string }{{"h1", "HTTP/1.1"}, {"h2", "HTTP/2"}} {
		for _, load := range auditLoads {
			w := work{client: program, kind: protocol.kind, size: 1, method: "GET", path: load.path}
			var base, added []float64
			for range load.sized().rounds {
				times := load.round(t, r, w)
				base, added = append(base, report.Quantile(times[0], 0.5)), append(added, report.Quantile(pairwise(times[1], times[0], minus), 0.5))
			}
			key, title := "audit_"+protocol.kind+load.key, protocol.name+", "+load.title
			results.AddFigure(report.Figure{Key: key + "_base", Title: "BPF time with no record: " + title, Unit: "µs"}, base...)
			results.AddFigure(report.Figure{Key: key, Title: "BPF time that the audit record adds: " + title, Unit: "µs", Target: report.AtMost(1)}, added...)
		}
	}
}

// round gives the microseconds of BPF time for a request in each turn, without the record and with.
func (load auditLoad) round(t *testing.T, r route, w work) (times [2][]float64) {
	p, state := load.sized(), r.node.State()
	var recorder *maps.Recorder
	var clients [2]*client
	switches := [2]func() error{
		// StopRecord would also drop what is waiting.
		func() error {
			return state.Map(bpf.StateMapJournalWords).Put(bpf.StateJournalWordJOURNAL_RECORDED_UNTIL, uint64(0))
		},
		func() (err error) { recorder, err = state.StartRecord(); return err },
	}
	for i := range clients {
		testnet.Must(t, switches[i]())
		clients[i] = r.start(t, w)
		clients[i].do(t, p.warmUp)
	}
	for range p.turns {
		time.Sleep(load.pause)
		for _, i := range rand.Perm(len(clients)) {
			testnet.Must(t, switches[i]())
			before := r.node.stopwatch(t)
			clients[i].do(t, p.batch)
			times[i] = append(times[i], (r.node.stopwatch(t)-before)/float64(p.batch))
		}
	}
	testnet.Must(t, errors.Join(clients[0].stop(), clients[1].stop(), switches[1]()))
	wantRecorded(t, recorder, p.warmUp+p.turns*p.batch)
	return times
}

func wantRecorded(t *testing.T, recorder *maps.Recorder, swaps int) {
	t.Helper()
	time.Sleep(recorder.Delay())
	recorded := 0
	testnet.Must(t, recorder.Take(func(batch maps.Batch) error {
		for _, event := range batch.Events {
			if event.Reason == maps.Reason(bpf.StateReasonREASON_SWAPPED) {
				recorded += int(event.Count)
			}
		}
		return nil
	}))
	if recorded != swaps {
		t.Fatalf("the record has %d swaps, want %d", recorded, swaps)
	}
}
