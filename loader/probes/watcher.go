package probes

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/loader/hooks"
	"getkloak.io/kloak/maps"
)

const defaultPatience = 10 * time.Second

// WatchOptions says how a Watcher probes. The zero value suits a node whose containers have files
// of their own.
type WatchOptions struct {
	// Confined probes process by process and pins nothing, for pods that run the machine's own
	// files. No other process meets a breakpoint, and capture ends with the Watcher.
	Confined bool
	// NoPermissionEvents works as where the kernel or its security policy forbids them.
	NoPermissionEvents bool
	// Patience is how long an exec waits for its probes at most: 10 s if zero.
	Patience time.Duration
	// KillAfter, if set, has the kernel kill this process when it has been stopped or stuck for
	// so long. That lets through the execs that it holds up.
	KillAfter time.Duration
	// Found, if set, is told once of each file with TLS that a pod runs, supported or not. One
	// that could not be probed is unsupported, with the cause as its note. The pod waits for it
	// to return.
	Found func(maps.PodID, hooks.Report)
	// Unguarded, if set, is told of each container whose execs cannot be made to wait for their
	// probes, and why. A new program's first request may then go out with its placeholder. It is
	// called from Add and AddCreated.
	Unguarded func(pod maps.PodID, err error)
	// Refuse, if set, is asked first about each file that a pod opens, and may take its time. An
	// open that it refuses fails with EPERM. It is not asked again until the file has been written.
	Refuse func(file *os.File, thread int) bool
	// MayRefuse comes with Refuse, which is not asked if it says no. It must not wait.
	MayRefuse func(file *os.File) bool
	// Log is told of files that could not be probed. If nil, nothing is.
	Log *slog.Logger
}

// Watcher probes what pods execute or map, in two ways. Permission events hold up the opening of a
// file until it has its probes. And when a process opens its first socket, the files that it maps
// are probed; that needs no fanotify and catches forks, but races with the handshake.
//
// The watching process must not itself be in the middle of an exec on a watched mount: Go does
// not run while it starts a command. Enter the container through a helper.
type Watcher struct {
	probes    *Probes
	options   WatchOptions
	gate      *gate // nil without permission events
	noGate    error // why it is nil
	plain     plainPrograms
	processes *processLinks
	notices   *notices
	stop      context.CancelFunc
	sweeping  sync.WaitGroup
	close     func() error

	mu     sync.Mutex
	pods   map[maps.PodID]*watchedPod
	mounts map[uint64]container
}

// Watch starts a Watcher, with no pods yet, that runs until it is closed or the context ends.
func (p *Probes) Watch(ctx context.Context, options WatchOptions) (_ *Watcher, err error) {
	options.Patience = cmp.Or(options.Patience, defaultPatience)
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	w := &Watcher{probes: p, options: options, pods: map[maps.PodID]*watchedPod{}, mounts: map[uint64]container{}}
	w.close = sync.OnceValue(w.shutDown)
	w.processes = &processLinks{probes: p, pinned: !options.Confined, processes: map[int]*process{}}
	if !options.Confined {
		if err := p.unpinOrphans(); err != nil {
			return nil, err
		}
	}

	p.watching.Lock()
	defer p.watching.Unlock()
	if p.notices == nil {
		if p.notices, err = newNotices(p.plane.State().Map(bpf.KeysMapNotices), p.noticed); err != nil {
			return nil, err
		}
	}
	w.notices = p.notices
	if options.NoPermissionEvents {
		w.noGate = errors.New("fanotify permission events are switched off")
	} else if w.gate, w.noGate = newGate(options, w.isPlain, w.opened); w.noGate != nil {
		w.warnOfRace(w.noGate)
	}
	p.watchers = append(p.watchers, w)

	ctx, w.stop = context.WithCancel(ctx)
	w.sweeping.Go(func() { w.sweepUntilDone(ctx) })
	context.AfterFunc(ctx, func() { drop(w) })
	return w, nil
}

func (w *Watcher) warnOfRace(err error) {
	w.options.Log.Warn("no fanotify permission events: a new program's first request may go out with its placeholder", "error", err)
}

func (p *Probes) noticed(pod maps.PodID, pid int) {
	for _, w := range p.currentWatchers() {
		w.noticed(pod, pid)
	}
}

// Settle returns once each process that has opened a socket so far has its probes. Whoever can hold
// a connection back calls it first, and so wins the race with the handshake.
func (w *Watcher) Settle(ctx context.Context) error { return w.notices.settle(ctx) }

// Close stops watching, and lets every exec through. Pinned probes stay.
func (w *Watcher) Close() error { return w.close() }

func (w *Watcher) shutDown() (err error) {
	w.stop()
	w.probes.watching.Lock()
	w.probes.watchers = slices.DeleteFunc(w.probes.watchers, func(other *Watcher) bool { return other == w })
	isLast := !slices.ContainsFunc(w.probes.watchers, func(other *Watcher) bool { return !other.options.Confined })
	w.probes.watching.Unlock()
	if w.gate != nil {
		err = w.gate.Close()
	}
	w.sweeping.Wait()
	err = errors.Join(err, w.Settle(context.Background()))
	w.processes.close()
	if isLast && !w.options.Confined {
		w.probes.endHeld()
	}
	return err
}
