package probes_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"getkloak.io/kloak/loader/hooks"
	"getkloak.io/kloak/loader/probes"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/compat/capture"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func TestFirstHandshakeOfEveryNewProgramIsCaptured(t *testing.T) {
	pod, tap := confinedPod(t), newTap(t)
	pod.Run(t, "sh", "-ec", `for i in $(seq 100); do cp "$0" new$i; sh -c 'exec "$@"' - ./new$i "$1"; rm new$i; done`, goClient, tap.URL)
	if used := tap.WantOpened(t, pod).Client; used != 2*100 {
		t.Errorf("100 handshakes used %d keys", used)
	}
}

func TestProgramsOfAContainerAreProbedAsTheyRun(t *testing.T) {
	pod, tap := newPod(t), newTap(t)
	root := newContainer(t, pod, newLayer(t))
	var found testnet.Buffer
	watcher := root.watch(t, probes.WatchOptions{Found: func(_ maps.PodID, report hooks.Report) {
		_, _ = fmt.Fprintln(&found, report.Path, report.Stacks[0].Name)
	}})
	for i := range 100 {
		copyTo(t, filepath.Join(root.path, fmt.Sprint("new", i)), goClient)
		root.run(t, fmt.Sprint("/new", i), tap.URL)
		if i > 0 {
			testnet.Must(t, os.Remove(filepath.Join(root.path, fmt.Sprint("new", i))))
		}
	}
	tap.WantOpened(t, pod)
	if !strings.HasSuffix(found.String(), "\n/new98 Go crypto/tls\n/new99 Go crypto/tls\n") {
		t.Errorf("the watcher found:\n%s", &found)
	}

	testnet.Must(t, watcher.Sweep())
	// The other that stays is outside the container's root, but its first process runs it.
	if list := probesOf(t, pod); len(list) != 2 || list[1].Path != "/new0" {
		t.Fatalf("once the other programs were deleted, the probes are %+v", list)
	}
	root.run(t, "/bin/client", tap.URL)
	testnet.Must(t, watcher.Close())
	root.run(t, "/bin/client", tap.URL)
	tap.WantOpened(t, pod)
}

func TestAProgramWithNoTLSIsNotStoppedUntilItIsWrittenOver(t *testing.T) {
	pod, tap := newPod(t), newTap(t)
	program := copyTo(t, filepath.Join(testnet.TempDir(t), "program"), "/usr/bin/true")
	info, err := os.Stat(program)
	testnet.Must(t, err)
	var stops atomic.Int64
	watch(t, pod, probes.WatchOptions{Confined: true, MayRefuse: func(file *os.File) bool {
		if opened, err := file.Stat(); err == nil && os.SameFile(opened, info) {
			stops.Add(1)
		}
		return false
	}})
	testnet.Eventually(t, "an exec with no stop", func() bool {
		stops.Store(0)
		pod.Run(t, program)
		return stops.Load() == 0
	})

	pod.Run(t, copyTo(t, program, goClient), tap.URL)
	tap.WantOpened(t, pod)
	if stops.Load() == 0 {
		t.Error("the new contents were not stopped")
	}
}

// execFromThread replaces the process from a thread that is not its first.
func execFromThread(args []string) error {
	failed := make(chan error)
	go func() {
		runtime.LockOSThread()
		failed <- syscall.Exec(args[0], args, os.Environ())
	}()
	return <-failed
}

func TestSettleCoversWhatPermissionEventsDoNot(t *testing.T) {
	const forkThenGet = `
import os, sys, ssl, urllib.request
context = ssl.create_default_context()
if os.fork(): sys.exit(os.wait()[1] != 0)
urllib.request.urlopen(sys.argv[1], context=context).read()`

	for name, c := range map[string]struct {
		noEvents bool
		command  []string
	}{
		"a fork":                      {false, []string{"python3", "-c", forkThenGet}},
		"an exec from another thread": {false, []string{"testnet:exec-from-thread", goClient}},
		"no events, an exec":          {true, []string{goClient}},
		"no events, dlopen":           {true, []string{"python3", "-c", pythonGet}},
	} {
		t.Run(name, func(t *testing.T) {
			pod := newPod(t)
			watcher := watch(t, pod, probes.WatchOptions{Confined: true, NoPermissionEvents: c.noEvents})
			tap := capture.NewTap(t, testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{}), func() {
				if err := watcher.Settle(t.Context()); err != nil {
					t.Error(err)
				}
			})
			pod.Run(t, c.command[0], append(c.command[1:], tap.URL)...)
			tap.WantOpened(t, pod)
		})
	}
}

func TestConfinedProbesLeaveOtherProcessesAlone(t *testing.T) {
	report, err := hooks.Inspect("/usr/bin/openssl")
	testnet.Must(t, err)
	library := report.Libraries[0]
	hook := library.Hooks()[0]
	path, err := filepath.EvalSymlinks(library.Path)
	testnet.Must(t, err)

	// codeIn starts a process that waits for input, and reads the hook's code in its memory.
	codeIn := func(pod *dataplane.Pod) func() []byte {
		waiting := pod.Command("openssl", "sha256")
		input, err := waiting.StdinPipe()
		testnet.Must(t, err)
		testnet.Must(t, waiting.Start())
		t.Cleanup(func() { _, _ = input.Close(), waiting.Wait() })
		var start, end, offset uint64
		testnet.Eventually(t, "libcrypto to be mapped", func() bool {
			list, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", waiting.Process.Pid))
			for line := range strings.Lines(string(list)) {
				if n, _ := fmt.Sscanf(line, "%x-%x r-xp %x", &start, &end, &offset); n == 3 && strings.Contains(line, path) {
					return true
				}
			}
			return false
		})
		return func() []byte {
			memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", waiting.Process.Pid))
			testnet.Must(t, err)
			defer func() { _ = memory.Close() }()
			code := make([]byte, len(hook.Code))
			_, err = memory.ReadAt(code, int64(start+hook.Offset-offset))
			testnet.Must(t, err)
			return code
		}
	}
	other := newPod(t)
	earlier, inside, later := codeIn(other), codeIn(confinedPod(t)), codeIn(other)
	if bytes.Equal(inside(), hook.Code[:]) {
		t.Error("the pod's own process has no breakpoint")
	}
	if !bytes.Equal(earlier(), hook.Code[:]) || !bytes.Equal(later(), hook.Code[:]) {
		t.Error("a process outside the pod has a breakpoint")
	}
}

func TestTheWatchersOwnMountsAreRefused(t *testing.T) {
	pod := newPod(t)
	watcher, err := dataplane.Loader.Probes().Watch(t.Context(), probes.WatchOptions{Confined: true})
	testnet.Must(t, err)
	if err := watcher.Add(pod.Network.ID, os.Getpid()); err == nil || !strings.Contains(err.Error(), "mount namespace of its own") {
		t.Errorf("Add gave %v", err)
	}
}

func TestAContainerWhoseExecsCannotWaitIsReported(t *testing.T) {
	for noEvents, want := range map[bool]int{false: 0, true: 1} {
		pod, reports := newPod(t), 0
		watch(t, pod, probes.WatchOptions{Confined: true, NoPermissionEvents: noEvents, Unguarded: func(id maps.PodID, err error) {
			if reports++; id != pod.Network.ID || !strings.Contains(err.Error(), "fanotify") {
				t.Errorf("pod %v is unguarded: %v", id, err)
			}
		}})
		if reports != want {
			t.Errorf("with NoPermissionEvents %v there were %d reports, want %d", noEvents, reports, want)
		}
	}
}
