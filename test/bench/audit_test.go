//go:build bench

package bench

import (
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"getkloak.io/kloak/maps/audit"
	"getkloak.io/kloak/test/bench/report"
	"getkloak.io/kloak/test/testnet"
)

// At this pace a pod stays below its limit, so that each request with a new path has its own line.
var unsummedPlan = plan{rounds: 15, turns: 20, batch: 16, warmUp: 16, countedRounds: 3, pause: 100 * time.Millisecond}

// auditRecord compares two installations, of which one keeps a record. The programs run while the
// client waits, so the time that they gain is the time that a request gains.
func auditRecord(t *testing.T) {
	recording := install(t, "recording")
	var swaps atomic.Uint64
	record, err := audit.Start(recording.State(), audit.Options{
		Output: io.Discard, Warn: func(err error) { t.Error(err) },
		Wrote: func(line audit.Line) {
			if line.Kind == audit.Swap {
				swaps.Add(line.Count)
			}
		},
	})
	testnet.Must(t, err)
	defer record.Leave()

	api, client := startAPI(t), tool(t, "go")
	without, with := shared.kloak(t, api, "auth"), recording.kloak(t, api, "auth")
	with.name = "Kloak, recording"
	varying := "/v1/charges/ch_" + strings.Repeat("#", 24)
	for _, protocol := range []struct{ kind, name string }{{"h1", "HTTP/1.1"}, {"h2", "HTTP/2"}} {
		for _, load := range []struct {
			key, title, path string
			plan             plan
		}{
			{"", "one path", "/v1/charges", keepAlivePlan},
			{"_paths", "a new path each time", varying, keepAlivePlan},
			{"_unsummed", "a new path and a line each time", varying, unsummedPlan},
		} {
			all := measure(t, load.plan, work{client: client, kind: protocol.kind, size: 1, method: "GET", path: load.path}, without, with)
			key, title := "audit_"+protocol.kind+load.key, protocol.name+", "+load.title
			latency.record(key, "Audit record, "+title, all)
			results.AddFigure(report.Figure{Key: key, Title: "Time that the audit record adds to a request: " + title, Unit: "µs", Target: report.AtMost(1)},
				pairwise(all[1].medians(), all[0].medians(), minus)...)
		}
	}

	testnet.Must(t, record.Finish())
	pods, err := recording.State().Pods()
	testnet.Must(t, err)
	if counted := pods[0].Bindings[0].Swaps; counted == 0 || swaps.Load() != counted {
		t.Errorf("the record has %d swaps, and the kernel has counted %d", swaps.Load(), counted)
	}
}
