package probes

import (
	"context"
	"errors"
	"os"
	"time"
)

// sweepPeriod is also how long a probe is left alone after it was last needed.
const sweepPeriod = time.Minute

func (w *Watcher) sweepUntilDone(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-time.After(sweepPeriod):
			if err := w.sweep(now.Add(-sweepPeriod)); err != nil {
				w.options.Log.Warn("could not take off unused probes", "error", err)
			}
		}
	}
}

// sweep ends each watched pod's use of files that it can no longer find and does not run: those
// that it has deleted, and those of its earlier containers. A probe would keep them on the disk.
func (w *Watcher) sweep(unusedSince time.Time) error {
	p := w.probes
	entries, err := entriesIn(p.dir)
	running := map[uint64]map[fileID]bool{}
	for _, e := range entries {
		for pod, at := range e.uses() {
			network, watched := w.networkOf(pod)
			if !watched {
				continue
			}
			if file, ok := p.reopen(e, at); ok {
				drop(file)
				continue
			}
			if running[network] == nil {
				files, err := p.mappedIn(network)
				if err != nil {
					return err
				}
				running[network] = files
			}
			p.pinning.Lock()
			if !running[network][e.id()] && p.lastUsed[e.id()].Before(unusedSince) {
				err = errors.Join(err, p.dropUse(e, pod))
			}
			p.pinning.Unlock()
		}
	}
	return err
}

// mappedIn gives the files from which the processes in a network namespace have code.
func (p *Probes) mappedIn(network uint64) (map[fileID]bool, error) {
	files := map[fileID]bool{}
	pids, err := processesIn("net", func(other uint64) bool { return other == network })
	for _, pid := range pids {
		failure := eachMapped(pid, func(file *os.File) {
			identity, failure := p.identify(file)
			files[idOf(identity)] = true
			err = errors.Join(err, failure)
		})
		if !isAbsent(failure) {
			err = errors.Join(err, failure)
		}
	}
	return files, err
}
