package loader

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/testnet"
)

// installAndDie starts a toy release, and is killed at the given step if there are that many.
func installAndDie(args []string) error {
	release, _ := strconv.Atoi(args[1])
	steps, _ := strconv.Atoi(args[2])
	reached = func(string) {
		if steps--; steps < 0 {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	}
	_, err := Install(Options{PinDir: args[0], Build: toyRelease(release)})
	return err
}

func killedAt(t *testing.T, pinDir string, release uint32, step int) bool {
	t.Helper()
	cmd := &exec.Cmd{Path: testnet.Self, Args: []string{"testnet:install-and-die", pinDir, fmt.Sprint(release), fmt.Sprint(step)}}
	output, err := cmd.CombinedOutput()
	if err != nil && err.Error() != "signal: killed" {
		t.Fatalf("%v: %s", err, output)
	}
	return err != nil
}

func TestAnUpgradeKilledAtEachStep(t *testing.T) {
	for _, c := range []struct{ from, to, next uint32 }{{1, 2, 2}, {1, 2, 1}, {2, 1, 1}, {2, 1, 2}} {
		t.Run(fmt.Sprintf("from %d to %d, then %d", c.from, c.to, c.next), func(t *testing.T) {
			n, mixed := newNode(t), false
			startOnly := func(release uint32) {
				l := n.start(t, toyRelease(int(release)), Adopted, Upgraded)
				n.wantOnly(t, l, release)
				must(t, l.Close())
			}
			for step, killed := 0, true; killed; step++ {
				startOnly(c.from)
				killed = killedAt(t, n.pinDir, c.to, step)
				releases := releasesRunning(t, n.pinDir, n.pod)
				running := releases[:ranOnlyInRelease2]
				if slices.Contains(running, 0) {
					t.Fatalf("killed at step %d, the pod runs %v", step, releases)
				}
				mixed = mixed || slices.Min(running) != slices.Max(running)
				startOnly(c.next)
			}
			if !mixed {
				t.Error("no kill fell between two swaps")
			}
		})
	}
}

func TestAFirstInstallKilledAtEachStep(t *testing.T) {
	for step, killed := 0, true; killed; step++ {
		n := node{pinDir: newPinDir(t)}
		killed = killedAt(t, n.pinDir, 2, step)
		if _, err := maps.ReadManifest(n.pinDir); errors.Is(err, maps.ErrNotInstalled) != killed {
			t.Fatalf("at step %d, killed: %v, the manifest gives %v", step, killed, err)
		}
		l := n.start(t, toyRelease(1), Installed, Upgraded)
		n.pod, n.network = attachNewPod(t, l)
		syncSecrets(t, l, n.network, 2)
		n.wantOnly(t, l, 1)
	}
}
