package controlplane

import (
	"fmt"
	"os"
	"os/exec"
	"time"
)

// process is one part of the control plane.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// start runs a program, and waits until ready succeeds.
func (c *ControlPlane) start(ready func() error, name string, args ...string) (*process, error) {
	p := &process{cmd: exec.Command(name, args...), log: c.path(name + ".log"), exited: make(chan struct{})}
	log, err := os.OpenFile(p.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p.cmd.Stdout, p.cmd.Stderr = log, log
	if err := p.cmd.Start(); err != nil {
		return nil, fmt.Errorf("%w (scripts/test-cluster.sh installs it)", err)
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()

	deadline := time.After(4 * time.Minute)
	for {
		if err = ready(); err == nil {
			return p, nil
		}
		select {
		case <-time.After(200 * time.Millisecond):
			continue
		case <-p.exited:
		case <-deadline:
		}
		p.stop()
		text, _ := os.ReadFile(p.log)
		return nil, fmt.Errorf("%s did not become ready: %w\n%s", name, err, text[max(0, len(text)-4000):])
	}
}

func (p *process) stop() {
	if p != nil {
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
}
