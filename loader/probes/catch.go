package probes

import (
	"errors"
	"fmt"
	"os"
	"time"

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
	examined, _ := versionOf(o.file) // if this fails, so does examine
	t, err := w.probes.examine(o.file)
	if err == nil && (t == nil || len(t.report.Stacks) == 0) {
		w.gate.wave(o.file, examined)
	}
	pid := o.thread
	if w.confined != nil && (t != nil || o.isExec) {
		pid, err = w.followThread(c, o)
	}
	if err == nil && t != nil {
		err = w.probe(c, pid, t)
	}
	w.complain(c.pod, err)
}

// followThread gives the process of an opening, and looks after its links across an exec.
func (w *Watcher) followThread(c container, o opening) (pid int, err error) {
	pid, err = processOf(o.thread)
	switch {
	case err != nil:
	case pid != o.thread && o.isExec:
		w.confined.willReplace(pid)
	case pid == o.thread && w.confined.takeReplaced(pid):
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
	if w.confined != nil {
		w.confined.takeReplaced(pid)
	} else if checkRoot(procPath(pid, "root")) != nil {
		return
	}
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
			err = w.probe(known, pid, t)
		}
		errs = append(errs, err)
	})
	if !isAbsent(err) {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (w *Watcher) probe(c container, pid int, t *target) error {
	// For a file in another mount namespace, this is the path from that namespace's root.
	path, err := os.Readlink(pathOf(t.file))
	if err == nil {
		err = w.keep(c.pod, t, place{c.root, path})
	}
	if err == nil && w.confined != nil {
		err = w.confined.attach(pid, t)
	}
	if err != nil && !isAbsent(err) {
		return fmt.Errorf("probe %s: %w", path, err)
	}
	if w.options.Found != nil && len(t.report.Stacks) > 0 && w.isNews(c.pod, t.id) {
		report := t.report
		report.Path = path
		w.options.Found(c.pod, report)
	}
	return nil
}

// keep writes a file's entry, unless the pod was released while the file was being analysed.
func (w *Watcher) keep(pod maps.PodID, t *target, at place) error {
	if len(t.report.Stacks) == 0 && inodeNumber(string(w.probes.entryOf(t))) == 0 {
		return nil
	}
	w.probes.pinning.Lock()
	defer w.probes.pinning.Unlock()
	if _, ok := w.networkOf(pod); !ok {
		return nil
	}
	if w.confined != nil {
		return w.probes.record(pod, t, at)
	}
	return w.probes.pin(pod, t, at)
}

func (w *Watcher) complain(pod maps.PodID, err error) {
	if err != nil && !isAbsent(err) {
		w.options.Log.Warn("keys will not be captured", "pod", pod, "error", err)
	}
}
