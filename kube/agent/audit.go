package agent

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/audit"
)

// auditFile is opened for each line, so that it can be rotated by renaming it.
type auditFile string

func (path auditFile) Write(line []byte) (int, error) {
	file, err := os.OpenFile(string(path), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return 0, err
	}
	n, err := file.Write(line)
	return n, cmp.Or(err, file.Close())
}

func auditOutput(path string) io.Writer {
	if path == audit.StandardOutput {
		return os.Stdout
	}
	return auditFile(path)
}

// CheckAuditLog says whether a Config's AuditLog can be written.
func CheckAuditLog(path string) error {
	if path == "" {
		return nil
	}
	if _, err := auditOutput(path).Write(nil); err != nil {
		return fmt.Errorf("--audit-log: %w; mount a volume there, or give - for standard output", err)
	}
	return nil
}

// startAudit comes before the first sync, so that no pod is served unrecorded. What it returns
// leaves the record to the next agent.
func (a *Agent) startAudit(state *maps.State) (leave func(), err error) {
	if a.config.AuditLog == "" {
		return func() {}, state.StopRecord()
	}
	events := promauto.With(a.config.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "kloak_agent_audit_events_total", Help: "Events in the audit record. Those of the kind gap were lost.",
	}, []string{"kind"})
	// An alert on a rate needs the series to be there before the first gap.
	events.WithLabelValues(audit.Gap)
	warn := func(err error) { a.log.Error("the audit record is held up", "error", err) }
	record, err := audit.Start(state, audit.Options{
		Output: auditOutput(a.config.AuditLog), Node: a.config.NodeName, Warn: warn,
		Wrote: func(line audit.Line) { events.WithLabelValues(line.Kind).Add(float64(line.Count)) },
	})
	if err != nil {
		return nil, err
	}
	return record.Leave, nil
}
