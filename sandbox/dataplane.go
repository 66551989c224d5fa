package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/sandbox/namespace"
)

// What List looks for in a sandbox's bpffs: the pin directory, and a symbolic link to its alias.
const (
	pinName   = "sandbox"
	aliasName = "alias"
)

// dataPlane is what a sandbox's maps hold.
type dataPlane struct {
	mu      sync.Mutex
	state   *maps.State // nil once the sandbox is closed
	desired maps.Desired
}

func (p *dataPlane) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state = nil
	return nil
}

// Update replaces all of the sandbox's secrets, also on open connections. If one is refused, all
// stay as they were. It may be called from any goroutine, and from a File's Show.
func (s *Sandbox) Update(secrets []maps.Secret) error {
	p := &s.plane
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state == nil {
		return errors.New("the sandbox has ended")
	}
	s.views.SetValues(secrets)
	desired, err := withSecrets(p.desired, secrets)
	if err != nil {
		return err
	}
	if err := p.state.Sync(desired); err != nil {
		return errors.Join(err, p.state.Sync(p.desired))
	}
	p.desired = desired
	return nil
}

// installation is a data plane that is being loaded, or has been.
type installation func() (*loader.Loader, error)

func (i installation) Close() error {
	if l, err := i(); err == nil {
		return l.Close()
	}
	return nil
}

// inBackground starts the work, and gives a function that waits for its result.
func inBackground[T any](work func() (T, error)) func() (T, error) {
	result := sync.OnceValues(work)
	go func() { _, _ = result() }()
	return result
}

// install starts to load the data plane, which takes longer than all the rest of a start.
func (s *Sandbox) install(ctx context.Context, objects func() (*loader.Build, error)) (installation, error) {
	bpffs, err := detachedMount("bpf")
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, bpffs)
	if s.config.Alias != "" {
		if err := os.Symlink(s.config.Alias, filepath.Join(namespace.Path(bpffs), aliasName)); err != nil {
			return nil, err
		}
	}
	s.PinDir = filepath.Join(namespace.Path(bpffs), pinName)
	installed := installation(inBackground(func() (*loader.Loader, error) {
		build, err := objects()
		if err != nil {
			return nil, err
		}
		return loader.InstallContext(ctx, loader.Options{PinDir: s.PinDir, Version: s.config.Version, Build: build.ForOnePod()})
	}))
	s.closers = append(s.closers, installed)
	return installed, nil
}

// protect does for the sandbox what the agent does for a pod.
func (s *Sandbox) protect(ctx context.Context, l *loader.Loader, network namespace.Network, cgroupPath string, g *gateway) error {
	desired, err := s.config.desired(g)
	if err != nil {
		return err
	}
	pod, netnsPath := &desired.Pods[0], namespace.Path(network.File)
	err = s.relay.Namespace.Do(func() (err error) {
		if pod.Network, err = loader.FindNetwork(netnsPath); err != nil {
			return err
		}
		if err := l.State().Sync(desired); err != nil {
			return err
		}
		return l.AttachPod(pod.Network, netnsPath, cgroupPath)
	})
	if err != nil {
		return err
	}

	s.plane.state, s.plane.desired = l.State(), desired
	s.closers = append(s.closers, &s.plane, startRefreshing(l, g, s.config.Log))

	// The command runs the machine's own files, and other processes must not meet a breakpoint in them.
	options := loader.WatchOptions{Confined: true, Log: s.config.Log}
	if !s.views.IsEmpty() {
		options.Refuse, options.MayRefuse = s.views.Refuses, s.views.MayRefuse
	}
	watcher, err := l.Probes().Watch(ctx, options)
	if err != nil {
		return err
	}
	g.settle = watcher.Settle
	s.closers = append(s.closers, watcher)
	return watcher.AddCreated(pod.ID, s.process.Pid)
}

func (c Config) desired(g *gateway) (maps.Desired, error) {
	pod := maps.Pod{Name: c.Name, NoVirtualIP: c.NoVirtualIP}
	dns := maps.DNSConfig{VirtualIPRanges: c.VirtualIPRanges, Retention: maps.DefaultVirtualIPRetention}
	for server := range g.resolvers {
		dns.Trusted = append(dns.Trusted, server)
	}
	return withSecrets(maps.Desired{Pods: []maps.Pod{pod}, DNS: dns, Proxies: g.proxies}, c.Secrets)
}

// withSecrets binds the one pod to these secrets, and to no other.
func withSecrets(desired maps.Desired, secrets []maps.Secret) (_ maps.Desired, err error) {
	pod := desired.Pods[0]
	pod.Secrets = nil
	for _, secret := range secrets {
		pod.Secrets = append(pod.Secrets, secret.Name)
	}
	desired.Pods = []maps.Pod{pod}
	desired.Secrets, err = withLoopbackAliases(secrets)
	return desired, err
}
