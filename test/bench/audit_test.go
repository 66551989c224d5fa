//go:build bench

package bench

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/bench/report"
	"getkloak.io/kloak/test/testnet"
)

type auditLoad struct {
	key, title string
	plan
	pause  time.Duration // before each turn
	target *report.Target
}

var auditLoads = []auditLoad{
	{"", "keep-alive requests", plan{rounds: 9, turns: 60, batch: 32, warmUp: 300}, 0, report.AtMost(1)},
	// At this pace nothing is summed, and the CPUs' caches go cold.
	{"_quiet", "80 requests a second", plan{rounds: 5, turns: 8, batch: 8, warmUp: 8}, 100 * time.Millisecond, nil},
}

// auditRecord compares the BPF time of two clients of one pod. The record is on in the turns of one.
func auditRecord(t *testing.T) {
	n := install(t, "audit")
	n.record.Leave()
	n.setTimers(t, 1)
	r, program := n.kloak(t, startAPI(t), "auth"), tool(t, "go")
	for _, protocol := range []struct{ kind, name string }{{"h1", "HTTP/1.1"}, {"h2", "HTTP/2"}} {
		for _, load := range auditLoads {
			var added []float64
			for range load.sized().rounds {
				times := load.round(t, r, work{client: program, kind: protocol.kind, size: 1, varied: variety})
				added = append(added, mean(pairwise(times[1], times[0], minus)))
			}
			results.AddFigure(report.Figure{
				Key: "audit_" + protocol.kind + load.key, Unit: "µs", Target: load.target,
				Title: "BPF time that the audit record adds to a request: " + protocol.name + ", " + load.title,
			}, added...)
		}
	}
}

// A median would leave out the few requests of each second that make the record's lines.
func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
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
			before := r.node.timers(t)
			clients[i].do(t, p.batch)
			var turn round
			turn.addPrograms(before, r.node.timers(t), float64(p.batch))
			times[i] = append(times[i], turn.bpf)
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
