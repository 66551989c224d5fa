// Package sandbox runs one command as a pod would run, on a machine with no cluster.
//
//	kloakctl ─┬─ janitor               removes the cgroup, should kloakctl be killed
//	          └─ init ── command ── …  own PID, mount, IPC and network namespaces, and cgroup
//
// kloakctl holds the values, a data plane of the sandbox's own, and the relay. The namespaces and
// the bpffs have no name on the machine, so the kernel frees them with the last of these processes.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/sandbox/confine"
	"getkloak.io/kloak/sandbox/namespace"
	"getkloak.io/kloak/sandbox/relay"
	"getkloak.io/kloak/sandbox/views"
)

const drainLimit = 5 * time.Second

// Config says what runs, and what it may have.
type Config struct {
	Name    string // of the pod
	Version string // of Kloak, for the data plane's manifest
	Alias   string // a pin directory that is to stand for the sandbox's, for List
	Command []string
	Env     []string // see Environment
	Dir     string   // the working directory; kloakctl's if empty
	Stdout  *os.File // kloakctl's if nil
	User    User
	Secrets []maps.Secret
	Files   []File
	Share   []string
	Publish []Publish
	Machine Machine
	Log     *slog.Logger
	Warn    func(error) // says one line to the user, from any goroutine; may be nil

	RunFiles map[string][]byte // for the sandbox's own /run, by name

	NoVirtualIP     bool
	VirtualIPRanges []netip.Prefix
}

// File is a file that holds values, or says where they go.
type File = views.File

// Sandbox is ready to run its command.
type Sandbox struct {
	// PinDir holds the sandbox's data plane, for this process and until Close.
	PinDir string

	config  Config
	process *process
	relay   *relay.Relay
	views   *views.Set
	plane   dataPlane
	closers []io.Closer
}

// Main returns at once, unless this process was started as a part of a sandbox. Call it first.
func Main() {
	confine.Main()
	if len(os.Args) == 2 && os.Args[0] == janitorName {
		if runJanitor(os.Args[1]) != nil {
			os.Exit(1)
		}
		os.Exit(0)
	}
}

// New prepares a sandbox. If it fails, it leaves nothing behind.
func New(ctx context.Context, config Config) (*Sandbox, error) {
	if err := checkArguments(config.Command, config.Secrets); err != nil {
		return nil, err
	}
	// Loading makes much garbage, and collecting it at the usual pace takes a seventh of a start.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	objects := inBackground(loader.BuiltIn)
	if err := loader.Check(); err != nil {
		return nil, err
	}
	// No core file may hold the values.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, err
	}
	if config.Warn == nil {
		config.Warn = func(error) {}
	}
	s := &Sandbox{config: config}
	if err := s.build(ctx, objects); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Sandbox) build(ctx context.Context, objects func() (*loader.Build, error)) (err error) {
	if s.views, err = views.Read(s.config.Files, s.config.Warn); err != nil {
		return err
	}
	s.closers = append(s.closers, s.views)
	installed, err := s.install(ctx, objects)
	if err != nil {
		return err
	}
	gateway := newGateway(s.config.Machine, s.config.Secrets, s.config.Publish)
	if err := gateway.checkProxies(s.config.Secrets); err != nil {
		s.config.Warn(fmt.Errorf("warning: %w", err))
		gateway.proxies = nil
	}
	spec, files, err := s.spec(gateway.files)
	if err != nil {
		return err
	}
	cgroup, err := newCgroup()
	if err != nil {
		return err
	}
	s.closers = append(s.closers, cgroup)
	network, err := namespace.NewNetwork()
	if err != nil {
		return err
	}
	s.closers = append(s.closers, network)
	if s.relay, err = relay.Start(network, gateway); err != nil {
		return err
	}
	s.closers = append(s.closers, s.relay)
	if err := s.publish(); err != nil {
		return err
	}

	if s.process, err = startProcess(network, cgroup.path, files, s.config.Warn); err != nil {
		return err
	}
	if err := s.process.confine(spec); err != nil {
		return err
	}
	if err := s.views.Mount(s.process.Pid, s.config.Secrets); err != nil {
		return err
	}
	l, err := installed()
	if err != nil {
		return err
	}
	if err := s.protect(ctx, l, network, cgroup.path, gateway); err != nil {
		return err
	}
	return s.relay.ShareLoopback(cgroup.path)
}

func (s *Sandbox) spec(replace map[string]string) (spec confine.Spec, files []*os.File, err error) {
	c := s.config
	spec = confine.Spec{User: c.User.Credential, Replace: replace, RunFiles: c.RunFiles}
	var errs [4]error
	spec.Dir, errs[0] = realPath(cmp.Or(c.Dir, "."))
	spec.Share, errs[1] = resolveShared(c.Share)
	spec.Sockets, errs[2] = machineSockets()
	files, errs[3] = s.views.Inherit([]*os.File{os.Stdin, cmp.Or(c.Stdout, os.Stdout), os.Stderr})
	spec.Terminal = terminalDevice(files)
	return spec, files, cmp.Or(errs[:]...)
}

// Run returns when the command has ended. Processes that it left running end with it.
func (s *Sandbox) Run() (syscall.WaitStatus, error) {
	command := confine.Command{Args: s.config.Command, Env: s.config.Env, Altered: s.views.Altered()}
	s.views.Follow(func(err error) {
		_ = s.process.Kill() // it may have ended already
		s.config.Warn(err)
	})
	stopHints := s.hintAtPorts()
	status, err := s.process.run(command)
	stopHints()
	s.relay.Drain(drainLimit)
	return status, err
}

// Close removes all of the sandbox.
func (s *Sandbox) Close() error {
	var errs []error
	// First, so that nothing runs on a connection whose programs have gone.
	if s.process != nil {
		errs = append(errs, s.process.Close())
	}
	for _, closer := range slices.Backward(s.closers) {
		errs = append(errs, closer.Close())
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("remove the sandbox: %w", err)
	}
	return nil
}
