package probes

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// processLinks are links for one process each, which last as long as their process. They put no
// breakpoint in any other. So they suit files that the rest of the machine runs too, and files that
// may be written over while nothing watches.
type processLinks struct {
	probes    *Probes
	pinned    bool // or else they end with this process too
	mu        sync.Mutex
	processes map[int]*process
	running   sync.WaitGroup
	// A link is tied to a process's first thread. When another thread executes a program, it takes
	// the first one's place, and the links are dead. This has the ids of such processes, and is read
	// without mu, which is held while a link is made.
	replacing sync.Map
}

type process struct {
	pidfd *os.File
	links map[string]*attachment // by file and hooks
}

// attach links a file's hooks for a process, unless they are. The link survives an exec.
func (c *processLinks) attach(pid int, t *target) error {
	if t.report.Hooks() == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p, err := c.process(pid)
	key := string(t.id) + t.hooksDigest()
	if err != nil || p.links[key].isLive() {
		return err
	}
	takeOff, err := c.link(pid, t)
	if err == nil {
		p.links[key] = c.probes.attachments.add(t, takeOff)
	}
	return err
}

func (c *processLinks) link(pid int, t *target) (takeOff func(), _ error) {
	if !c.pinned {
		attached, err := c.probes.link(t, pid)
		return func() { drop(attached) }, err
	}
	c.probes.pinning.Lock()
	defer c.probes.pinning.Unlock()
	paths, err := c.probes.pinForProcess(t, pid)
	// What this leaves pinned is found again, by the sweep or as stale.
	return func() { _ = unpinAndWait(paths) }, err
}

// process needs c.mu.
func (c *processLinks) process(pid int) (*process, error) {
	if p := c.processes[pid]; p != nil && p.isRunning() {
		return p, nil
	}
	if c.processes == nil {
		return nil, unix.ESRCH // closed
	}
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return nil, err
	}
	p := &process{pidfd: os.NewFile(uintptr(fd), "pidfd"), links: map[string]*attachment{}}
	c.processes[pid] = p
	c.running.Go(func() {
		raw, err := p.pidfd.SyscallConn()
		exited := err == nil && raw.Read(hasExited) == nil // or the file is closed
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.processes[pid] == p {
			delete(c.processes, pid)
			c.replacing.Delete(pid)
		}
		drop(p.pidfd)
		if exited || !c.pinned {
			c.detach(p)
		}
	})
	return p, nil
}

func (p *process) isRunning() (running bool) {
	if raw, err := p.pidfd.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { running = !hasExited(fd) })
	}
	return running
}

func hasExited(pidfd uintptr) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
		if err != unix.EINTR {
			return ready > 0
		}
	}
}

// detach needs c.mu. Closing a link waits for the kernel's grace periods, so each is closed aside.
func (c *processLinks) detach(p *process) {
	for _, attached := range p.links {
		c.running.Go(attached.end)
	}
	clear(p.links)
}

// willReplace notes that a thread other than the first is executing a program.
func (c *processLinks) willReplace(pid int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, err := c.process(pid); err == nil {
		c.replacing.Store(pid, nil)
	}
}

func (c *processLinks) isReplaced(pid int) bool {
	_, is := c.replacing.Load(pid)
	return is
}

// takeReplaced drops a process's links if willReplace was called for it, and tells whether it was.
func (c *processLinks) takeReplaced(pid int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.processes[pid]
	if _, is := c.replacing.LoadAndDelete(pid); !is || p == nil {
		return false
	}
	c.detach(p)
	return true
}

func (c *processLinks) close() {
	c.mu.Lock()
	processes := c.processes
	c.processes = nil
	c.mu.Unlock()
	for _, p := range processes {
		drop(p.pidfd)
	}
	c.running.Wait()
}
