package loader

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/testnet"
)

func TestASecondWriterIsRefused(t *testing.T) {
	defer func(old time.Duration) { lockPatience = old }(lockPatience)
	lockPatience = 0
	n := newNode(t)
	n.start(t, toyRelease(1), Adopted)
	before := pins(t, n.pinDir)

	_, err := Install(Options{PinDir: n.pinDir, Build: toyRelease(2)})
	if uninstall := Uninstall(n.pinDir); !errors.Is(err, ErrLocked) || !errors.Is(uninstall, ErrLocked) {
		t.Errorf("an install gives %v, and an uninstall %v", err, uninstall)
	}
	wantSamePins(t, n.pinDir, before)
}

func TestASurgingAgentTakesOverWhenTheOldOneStops(t *testing.T) {
	n := newNode(t)
	old := n.start(t, toyRelease(1), Adopted)
	before := pins(t, n.pinDir)

	_, err := Install(Options{PinDir: n.pinDir, Build: unverifiableRelease(), Waiting: func() { t.Fatal("a build that cannot load was reported ready") }})
	wantError(t, err, "the kernel rejected this build")

	ctx, cancel := context.WithCancel(t.Context())
	if _, err = InstallContext(ctx, Options{PinDir: n.pinDir, Build: toyRelease(2), Waiting: cancel}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled wait gives %v", err)
	}

	l := mustInstall(t, Options{PinDir: n.pinDir, Build: toyRelease(2), Waiting: func() {
		wantSamePins(t, n.pinDir, before)
		must(t, old.Close())
	}})
	n.wantOnly(t, l, 2)
}

func TestOfSeveralFirstInstallsOneInstalls(t *testing.T) {
	const agents = 4
	pinDir, outcomes := newPinDir(t), make(chan Outcome)
	for range agents {
		go func() {
			l, err := Install(Options{PinDir: pinDir, Build: toyRelease(1), Waiting: func() {}})
			if err != nil {
				outcomes <- Outcome(err.Error())
				return
			}
			drop(l)
			outcomes <- l.Outcome()
		}()
	}
	counts := map[Outcome]int{}
	for range agents {
		counts[<-outcomes]++
	}
	if counts[Installed] != 1 || counts[Adopted] != agents-1 {
		t.Errorf("the outcomes are %v", counts)
	}
}

func TestUninstallLeavesNothingOfItsOwnAndAllOfOthers(t *testing.T) {
	n := newNode(t)
	links, err := ListLinks(n.pinDir)
	if must(t, err); len(links) != 3 {
		t.Fatalf("the links are %+v", links)
	}
	must(t, os.Mkdir(filepath.Join(n.pinDir, "other"), 0o700))
	must(t, Uninstall(n.pinDir))
	if left := pins(t, n.pinDir); left != "\n\n/other" {
		t.Errorf("left:%s", left)
	}
	for _, l := range links {
		testnet.Eventually(t, "the kernel frees program "+l.Program, func() bool {
			program, err := ebpf.NewProgramFromID(l.ProgramID)
			if err == nil {
				drop(program)
			}
			return errors.Is(err, os.ErrNotExist)
		})
	}
	if _, err := maps.Open(n.pinDir); !errors.Is(err, maps.ErrNotInstalled) {
		t.Errorf("reading it gives %v", err)
	}
}

func TestADirectoryOffTheBPFFileSystemIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(maps.Dir(dir), 0o700))
	_, err := Install(Options{PinDir: filepath.Join(dir, "kloak")})
	wantError(t, err, "not on a BPF file system", "mount -t bpf")
	wantError(t, Uninstall(dir), "not on a BPF file system")
	if left := pins(t, dir); left != "\n\n/maps" {
		t.Errorf("left:%s", left)
	}
}

func TestAnUnprivilegedUserIsToldToUseRoot(t *testing.T) {
	cmd := &exec.Cmd{Path: testnet.Self, Args: []string{"testnet:install", newPinDir(t)}}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	output, _ := cmd.CombinedOutput()
	wantError(t, errors.New(string(output)), "lacks CAP_SYS_ADMIN and CAP_NET_ADMIN: run it as root")
}
