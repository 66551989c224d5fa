package testnet

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"

	"golang.org/x/sys/unix"
)

// pause is a pod's first process. It holds the pod's mount namespace, and makes sockets for the
// test: a socket belongs for life to the cgroup of its maker, and a lone thread cannot join one.
type pause struct {
	mu      sync.Mutex
	process *exec.Cmd
	channel int
}

// PID is a process that lives as long as the pod, in its namespaces and its cgroup.
func (p *Pod) PID() int { return p.pause.process.Process.Pid }

func (p *Pod) startPause() error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	theirs := os.NewFile(uintptr(ends[1]), "pause")
	process := p.inCgroup(roleCommand("pause", p.resolvConf()))
	process.Stdin, process.SysProcAttr.Unshareflags = theirs, unix.CLONE_NEWNS
	p.pause.process, p.pause.channel = process, ends[0]
	if err := errors.Join(p.Do(process.Start), theirs.Close()); err != nil {
		return err
	}
	// Its first answer shows that its mounts are final.
	socket, err := p.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	return unix.Close(socket)
}

func (p *pause) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = unix.Close(p.channel)
	_ = p.process.Wait()
	p.channel = -1
}

// Socket is socket(2) as called by a process in the pod.
func (p *Pod) Socket(family, kind, protocol int) (int, error) {
	p.pause.mu.Lock()
	defer p.pause.mu.Unlock()
	if _, err := unix.Write(p.pause.channel, fmt.Append(nil, family, kind, protocol)); err != nil {
		return -1, fmt.Errorf("ask %s for a socket: %w", p.Name, err)
	}
	errno, rights := make([]byte, 1), make([]byte, unix.CmsgSpace(4))
	_, length, _, _, err := unix.Recvmsg(p.pause.channel, errno, rights, unix.MSG_CMSG_CLOEXEC)
	if err != nil || length == 0 {
		return -1, fmt.Errorf("make a socket in %s: %w", p.Name, errors.Join(err, unix.Errno(errno[0])))
	}
	messages, err := unix.ParseSocketControlMessage(rights[:length])
	if err != nil {
		return -1, err
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return -1, err
	}
	return fds[0], nil
}

// runPause sets up the mounts, and goes on as a program without capabilities.
func runPause(args []string) error {
	if err := errors.Join(bind(args[0], resolvConf), unix.Unmount(BPFFS, unix.MNT_DETACH)); err != nil {
		return err
	}
	return execConfined([]string{rolePrefix + "sockets"})
}

func serveSockets([]string) error {
	for request := make([]byte, 64); ; {
		length, err := os.Stdin.Read(request)
		if err != nil {
			return nil
		}
		var family, kind, protocol int
		if _, err := fmt.Sscan(string(request[:length]), &family, &kind, &protocol); err != nil {
			return err
		}
		socket, err := unix.Socket(family, kind, protocol)
		if errno, failed := err.(unix.Errno); failed {
			err = unix.Sendmsg(0, []byte{byte(errno)}, nil, nil, 0)
		} else {
			err = errors.Join(unix.Sendmsg(0, []byte{0}, unix.UnixRights(socket), nil, 0), unix.Close(socket))
		}
		if err != nil {
			return err
		}
	}
}
