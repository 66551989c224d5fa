package probes

import (
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/loader/hooks"
)

const (
	analysesKept   = 16384
	analysesAtOnce = 4
	// A file can change again, with no change to its times, within one tick of their clock.
	timeGrain = 20 * time.Millisecond
)

// version changes when a file is written.
type version struct {
	size              int64
	modified, changed unix.Timespec
}

// isSettled says that any further write will give another version.
func (v version) isSettled() bool { return time.Since(time.Unix(v.changed.Unix())).Abs() > timeGrain }

func versionOf(file *os.File) (version, error) {
	now, err := contentsOf(file)
	return now.version, err
}

// unlessWritten drops an error with a file that has been written over meanwhile. Its old contents
// run no more, and the new ones are examined before they do.
func (v version) unlessWritten(file *os.File, err error) error {
	if err == nil {
		return nil
	}
	if now, statErr := versionOf(file); statErr == nil && (now.size != v.size || now.modified != v.modified) {
		return nil
	}
	return err
}

type contents struct {
	device, number uint64
	version
}

// analyses remembers the reports on files, and bounds how many are made at once.
type analyses struct {
	mu      sync.Mutex
	reports map[contents]func() (hooks.Report, error)
	running chan struct{}
}

func newAnalyses() analyses {
	return analyses{reports: map[contents]func() (hooks.Report, error){}, running: make(chan struct{}, analysesAtOnce)}
}

func (a *analyses) of(key contents, file *os.File) (hooks.Report, error) {
	a.mu.Lock()
	report, known := a.reports[key]
	if !known {
		for old := range a.reports {
			if len(a.reports) < analysesKept {
				break
			}
			delete(a.reports, old)
		}
		// Some caller is inside this function until the report is made, and so keeps the file open.
		report = sync.OnceValues(func() (hooks.Report, error) {
			a.running <- struct{}{}
			defer func() { <-a.running }()
			return hooks.Analyze(file)
		})
		if key.isSettled() {
			a.reports[key] = report
		}
	}
	a.mu.Unlock()
	return report()
}
