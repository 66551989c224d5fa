// Package loader loads, pins and upgrades the data plane, and attaches it to pods.
//
// Everything lives under one directory of a bpffs, and outlives the process that put it there:
//
//	manifest                 layout version and build
//	maps/NAME                the pinned maps
//	programs/LOAD/NAME       the programs of one load
//	links/POD/PROGRAM[@VETH] tcx and cgroup links
//	probes/                  uprobe links
package loader

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/cilium/ebpf"

	"getkloak.io/kloak/loader/probes"
	"getkloak.io/kloak/maps"
)

// DefaultPinDir is where the agent keeps its pins.
const DefaultPinDir = "/sys/fs/bpf/kloak"

const (
	programsDir = "programs"
	linksDir    = "links"
	probesDir   = "probes"
	stagingDir  = "staging" // what is built here counts only once it is renamed out
)

// Options says where and what to install.
type Options struct {
	PinDir  string // on a bpffs; DefaultPinDir if empty
	Version string // of the release, for display
	Build   *Build // nil for the built-in objects

	// Waiting, if set, makes Install wait for as long as another process holds the lock. It is
	// called once, after this build has passed the verifier, so that a surging DaemonSet can
	// report the new agent ready and stop the old one.
	Waiting func()
}

// Loader is the one writer of an installation. It is safe for concurrent use.
type Loader struct {
	pinDir   string
	lock     *os.File
	state    *maps.State
	programs map[string]*ebpf.Program
	hooks    []hook // of the programs that attach to each pod, in order
	outcome  Outcome
	probes   *Probes

	attaching sync.Mutex
}

// Outcome is what an Install found to do.
type Outcome string

// The outcomes of an Install.
const (
	Installed Outcome = "installed" // nothing was pinned
	Adopted   Outcome = "adopted"   // the same build was, so nothing was loaded
	Upgraded  Outcome = "upgraded"  // another build was, or an upgrade had been cut short
)

// Install is InstallContext with no deadline.
func Install(opts Options) (*Loader, error) { return InstallContext(context.Background(), opts) }

// InstallContext takes the installation's lock until Close, and then loads the data plane, adopts
// the one that is pinned, or upgrades it in place. A build that is refused changes nothing.
func InstallContext(ctx context.Context, opts Options) (_ *Loader, err error) {
	if opts.PinDir == "" {
		opts.PinDir = DefaultPinDir
	}
	if opts.Build == nil {
		if opts.Build, err = BuiltIn(); err != nil {
			return nil, err
		}
	}
	l := &Loader{pinDir: opts.PinDir, hooks: opts.Build.hooks()}
	l.probes = probes.New(l.path(probesDir), l)
	if l.lock, err = lockForInstall(ctx, opts); err != nil {
		return nil, err
	}
	if err := l.install(opts); err != nil {
		if l.outcome == Installed {
			err = errors.Join(err, removePins(l.pinDir))
		}
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// State gives the pinned maps. The Loader owns it.
func (l *Loader) State() *maps.State { return l.state }

// Program gives a program by its name in C, or nil. The Loader owns it.
func (l *Loader) Program(name string) *ebpf.Program { return l.programs[name] }

// Outcome tells what Install did.
func (l *Loader) Outcome() Outcome { return l.outcome }

// Close releases the lock and the handles. It detaches nothing.
func (l *Loader) Close() error {
	errs := []error{l.probes.Close()}
	if l.state != nil {
		errs = append(errs, l.state.Close())
	}
	errs = append(errs, closeAll(l.programs))
	if err := l.lock.Close(); !errors.Is(err, os.ErrClosed) {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (l *Loader) path(parts ...string) string {
	return filepath.Join(append([]string{l.pinDir}, parts...)...)
}
