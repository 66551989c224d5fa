package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// runInit returns when the command ends or the channel closes. The kernel then kills what is left
// in the PID namespace.
func runInit(channel Channel) error {
	// The command has the same user, and must not get at the channel through /proc or ptrace.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	syscall.CloseOnExec(int(channel.Fd()))
	witnessed := CatchSignals()

	var command Command
	if err := errors.Join(channel.Send(Report{}), channel.Receive(&command)); err != nil {
		return err
	}
	for len(witnessed) > 0 { // the command has not had these
		<-witnessed
	}
	pid, err := start(command)
	if err != nil {
		return err
	}
	go passSignals(channel, witnessed, pid)

	for {
		var status syscall.WaitStatus
		child, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return err
		}
		if child != pid {
			continue
		}
		if err := channel.Send(Report{Status: status}); err != nil || !status.Stopped() {
			return err
		}
	}
}

// startError is a command that could not be executed.
type startError struct {
	name  string
	cause error
}

func (e startError) Error() string {
	if errors.Is(e.cause, exec.ErrNotFound) {
		return fmt.Sprintf("%s: command not found in PATH (%s); sudo may have changed that, so give its full path", e.name, os.Getenv("PATH"))
	}
	return fmt.Sprintf("cannot execute %s: %v", e.name, e.cause)
}

func statusOf(err error) int {
	failed, ok := errors.AsType[startError](err)
	switch {
	case !ok:
		return StatusFailed
	case errors.Is(failed.cause, exec.ErrNotFound) || errors.Is(failed.cause, fs.ErrNotExist):
		return StatusNotFound
	}
	return StatusCannotExecute
}

// start does what execvp does.
func start(command Command) (int, error) {
	name, searched := command.Args[0], "/usr/local/bin:/usr/bin:/bin"
	for _, variable := range command.Env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			searched = value
		}
	}
	path, err := name, os.Setenv("PATH", searched)
	if err == nil && !strings.Contains(name, "/") {
		path, err = exec.LookPath(name)
	}
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return 0, startError{name, err}
	}
	attributes := &syscall.ProcAttr{Env: command.Env, Files: []uintptr{0, 1, 2}}
	pid, err := syscall.ForkExec(path, command.Args, attributes)
	if errors.Is(err, syscall.ENOEXEC) {
		pid, err = syscall.ForkExec("/bin/sh", append([]string{"/bin/sh", path}, command.Args[1:]...), attributes)
	}
	if err != nil {
		return 0, startError{name, err}
	}
	return pid, nil
}

// CatchSignals catches every signal that one program sends to another. One that the process was
// started ignoring, as under nohup, stays ignored, and the command inherits that.
func CatchSignals() chan os.Signal {
	caught := make(chan os.Signal, 64)
	for _, s := range []os.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGTERM,
		unix.SIGCONT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGWINCH, unix.SIGPWR,
	} {
		if !signal.Ignored(s) {
			signal.Notify(caught, s)
		}
	}
	return caught
}

// passSignals gives the command each signal that kloakctl got, unless it was sent to their whole
// process group, as a terminal's are: the command has had that one. Go does not tell who sent a
// signal, but init is in that group too, and so sees such a signal at about the same time.
func passSignals(channel Channel, witnessed <-chan os.Signal, pid int) {
	const before, after = time.Second, 50 * time.Millisecond
	requests := make(chan syscall.Signal)
	go func() {
		for {
			var s syscall.Signal
			if channel.Receive(&s) != nil {
				os.Exit(0)
			}
			requests <- s
		}
	}()

	seen := map[os.Signal]time.Time{}
	for {
		select {
		case s := <-witnessed:
			seen[s] = time.Now()
		case s := <-requests:
			if time.Since(seen[s]) > before {
				time.Sleep(after)
			}
			for len(witnessed) > 0 {
				seen[<-witnessed] = time.Now()
			}
			if time.Since(seen[s]) > before {
				_ = syscall.Kill(pid, s) // fails only if it has just ended
			}
			delete(seen, s)
		}
	}
}
