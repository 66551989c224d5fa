//go:build bench

package bench

import (
	"testing"
	"time"

	"getkloak.io/kloak/test/bench/report"
	"getkloak.io/kloak/test/testnet"
)

// auditRecord compares the BPF times of two installations, of which one keeps no record.
func auditRecord(t *testing.T) {
	silent, api, client := install(t, "silent"), startAPI(t), tool(t, "go")
	without, with := silent.kloak(t, api, "auth"), shared.kloak(t, api, "auth")
	without.name = "no record"
	testnet.Must(t, silent.record.Finish())

	busy := plan{turns: 125, batch: 8, warmUp: 200, countedRounds: 21}
	// At this pace a pod stays below its limit, so that no line is a sum.
	quiet := plan{turns: 10, batch: 16, warmUp: 16, countedRounds: 9, pause: 100 * time.Millisecond}
	for _, load := range []struct {
		key, kind, title string
		plan             plan
	}{
		{"audit_h1", "h1", "over HTTP/1.1", busy},
		{"audit_h2", "h2", "over HTTP/2", busy},
		{"audit_quiet", "h1", "with a line for each request", quiet},
	} {
		all := measure(t, load.plan, work{client: client, kind: load.kind, size: 1, varied: variety}, without, with)
		results.AddFigure(report.Figure{Key: load.key, Title: "BPF time that the audit record adds to a request, " + load.title, Unit: "µs", Target: report.AtMost(1)},
			pairwise(all[1].bpf(), all[0].bpf(), minus)...)
	}
	if shared.recorded.Load() == 0 || silent.recorded.Load() > 0 {
		t.Errorf("the record has %d swaps, and that of the other installation %d", shared.recorded.Load(), silent.recorded.Load())
	}
}
