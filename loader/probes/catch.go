package probes

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/loader/hooks"
	"getkloak.io/kloak/maps"
)

// opened examines a file that a thread is waiting to open.
func (w *Watcher) opened(o opening) {
	c, ok := w.containerOf(o.file)
	if !ok {
		return
	}
	defer func(start time.Time) {
		if took := time.Since(start); took > w.options.Patience {
			w.options.Log.Warn("a file was opened before it had its probes", "pod", c.pod, "took", took)
		}
	}(time.Now())
	examined, _ := contentsOf(o.file) // if this fails, so does examine
	t, err := w.probes.examine(o.file)
	hasNoTLS := err == nil && (t == nil || len(t.report.Stacks) == 0)
	if hasNoTLS {
		w.gate.wave(o.file, unix.FAN_OPEN_PERM, examined.version)
	}
	pid := o.thread
	if o.isExec || t != nil && (w.options.Confined || t.report.Hooks() != nil) {
		pid, err = w.followThread(c, o)
	}
	if err == nil && t != nil {
		err = w.probe(c, pid, t, o.isExec)
	}
	if err == nil && hasNoTLS && o.isExec {
		w.passExecs(o.file, t, examined)
	}
	w.complain(c.pod, err)
}

// followThread gives the process of an opening, and looks after its links across an exec.
func (w *Watcher) followThread(c container, o opening) (pid int, err error) {
	pid, err = processOf(o.thread)
	switch {
	case err != nil:
	case pid != o.thread && o.isExec:
		w.processes.willReplace(pid)
	case pid == o.thread && w.processes.takeReplaced(pid):
		err = w.probeMapped(c, pid)
	}
	return pid, err
}

// noticed probes what a process maps, now that it has opened a socket.
func (w *Watcher) noticed(pod maps.PodID, pid int) {
	// The number may have passed to another process by now.
	if network, ok := w.networkOf(pod); !ok || namespaceOf(pid, "net") != network {
		return
	}
	if !w.options.Confined && checkRoot(procPath(pid, "root")) != nil {
		return
	}
	w.processes.takeReplaced(pid)
	w.complain(pod, w.probeMapped(container{pod, procPath(pid, "root")}, pid))
}

func (w *Watcher) probeMapped(c container, pid int) error {
	var errs []error
	err := eachMapped(pid, func(file *os.File) {
		t, err := w.probes.examine(file)
		if t != nil {
			// The container's root outlasts that of one of its processes.
			known, ok := w.containerOf(file)
			if !ok || known.pod != c.pod {
				known = c
			}
			err = w.probe(known, pid, t, true)
		}
		errs = append(errs, err)
	})
	if !isAbsent(err) {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// probe covers a file that a process runs, or else has opened and may be about to.
func (w *Watcher) probe(c container, pid int, t *target, runsIt bool) error {
	// For a file in another mount namespace, this is the path from that namespace's root.
	path, err := os.Readlink(pathOf(t.file))
	if err == nil {
		err = w.keep(c.pod, t, place{Root: c.root, Path: path})
	}
	// A process that only opens a file may be the one that writes it over, and then executes it.
	if err == nil && (w.options.Confined || runsIt && !t.inImage) {
		err = w.processes.attach(pid, t)
	}
	if err = t.version.unlessWritten(t.file, err); isAbsent(err) {
		err = nil
	}
	if w.options.Found != nil && len(t.report.Stacks) > 0 && w.isNews(c.pod, finding{t.id, err != nil}) {
		w.options.Found(c.pod, outcome(t.report, path, err))
	}
	if err != nil {
		return fmt.Errorf("probe %s: %w", path, err)
	}
	return nil
}

// outcome is a file's report as it holds for a pod, given how its probing ended.
func outcome(report hooks.Report, path string, err error) hooks.Report {
	report.Path, report.Stacks = path, slices.Clone(report.Stacks)
	for i, stack := range report.Stacks {
		if err != nil && stack.Supported {
			report.Stacks[i] = hooks.Stack{Name: stack.Name, Note: "it could not be probed: " + err.Error()}
		}
	}
	return report
}

// keep writes a file's entry, unless the pod was released while the file was being analysed.
func (w *Watcher) keep(pod maps.PodID, t *target, at place) error {
	p := w.probes
	p.attachments.endStale(t)
	if len(t.report.Stacks) == 0 && inodeNumber(string(p.entryOf(t))) == 0 && inodeNumber(string(p.keptOf(t.id))) == 0 {
		return nil
	}
	p.pinning.Lock()
	defer p.pinning.Unlock()
	if _, ok := w.networkOf(pod); !ok {
		return nil
	}
	if w.options.Confined {
		return p.record(pod, t, at)
	}
	return p.pin(pod, t, at)
}

func (w *Watcher) complain(pod maps.PodID, err error) {
	if err != nil && !isAbsent(err) {
		w.options.Log.Warn("keys will not be captured", "pod", pod, "error", err)
	}
}
