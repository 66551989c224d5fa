package probes_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/loader/hooks"
	"getkloak.io/kloak/loader/probes"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func TestAStuckExaminationHoldsAnExecOnlyForThePatience(t *testing.T) {
	pod, tap := newPod(t), newTap(t)
	var log testnet.Buffer
	stuck := make(chan struct{})
	watcher, err := dataplane.Loader.Probes().Watch(t.Context(), probes.WatchOptions{
		Confined: true, Patience: 50 * time.Millisecond, Log: slog.New(slog.NewTextHandler(&log, nil)),
		Found: func(_ maps.PodID, report hooks.Report) {
			if report.Path == goClient {
				<-stuck
			}
		},
	})
	testnet.Must(t, err)
	testnet.Must(t, watcher.Add(pod.Network.ID, pod.PID()))
	pod.Run(t, goClient, tap.URL)
	close(stuck)
	testnet.Eventually(t, "a warning", func() bool { return strings.Contains(log.String(), "before it had its probes") })
}

// watchAndStop is an agent that is frozen while it watches the process in its argument.
func watchAndStop(args []string) error {
	pid, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	l, err := loader.Install(loader.Options{PinDir: testnet.BPFFS + "/frozen"})
	if err != nil {
		return err
	}
	watcher, err := l.Probes().Watch(context.Background(), probes.WatchOptions{Confined: true, KillAfter: 3 * time.Second})
	if err != nil {
		return err
	}
	if err := errors.Join(watcher.Add(1, pid), syscall.Kill(os.Getpid(), syscall.SIGSTOP)); err != nil {
		return err
	}
	time.Sleep(testnet.Patience)
	return errors.New("it was not killed")
}

func TestAFrozenWatcherIsKilledAndTheExecGoesOn(t *testing.T) {
	pod := newPod(t)
	agent := &exec.Cmd{Path: testnet.Self, Args: []string{"testnet:watch-and-stop", strconv.Itoa(pod.PID())}, Stderr: os.Stderr}
	testnet.Must(t, agent.Start())
	var status syscall.WaitStatus
	if _, err := syscall.Wait4(agent.Process.Pid, &status, syscall.WUNTRACED, nil); err != nil || !status.Stopped() {
		t.Fatalf("the watcher did not get as far as stopping: %v, status %#x", err, status)
	}
	pod.Run(t, "true")
	if err := agent.Wait(); err == nil || err.Error() != "signal: killed" {
		t.Errorf("the watcher ended with %v", err)
	}
}
