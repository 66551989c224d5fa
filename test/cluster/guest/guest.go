// Package guest runs a real node in a machine that QEMU emulates: Debian's kernel, systemd, a
// kubelet, containerd, runc, kube-proxy and the ptp plugin. It must be used inside machine.Main.
//
//	           the guest                                the tests' machine
//	┌──────────────────────────────────┐     ┌──────────────────────────────────────┐
//	│ pods: 10.244.0.0/22              │     │ 192.0.2.1: API server                │
//	│ kubelet, shell    192.0.2.2 eth0 ╞═════╡ tap0       203.0.113.x: HTTPS servers│
//	└──────────────────────────────────┘     └──────────────────────────────────────┘
//
// The folder root holds the guest's configuration, which repeats these addresses.
package guest

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"

	"getkloak.io/kloak/test/cluster/controlplane"
	"getkloak.io/kloak/test/cluster/machine"
)

// Address is the guest's own address.
const Address = "192.0.2.2"

const (
	podRange = "10.244.0.0/22"
	patience = 10 * time.Minute
	// Emulation stalls, but no other clock is as cheap as the time stamp counter. Clearing memory is
	// slow, and so is translating runc anew for each address at which it is loaded.
	emulationArguments = "tsc=reliable no_timer_check mitigations=off audit=0 init_on_alloc=0 transparent_hugepage=madvise norandmaps"
)

// Guest is the cluster's only node. Its disk lasts from one boot to the next.
type Guest struct {
	client   kubernetes.Interface
	dir      string
	exited   chan error // QEMU's result
	consoles []*console
}

// Start boots a guest whose runtime holds the images, and returns when it runs commands.
func Start(cluster *controlplane.ControlPlane, images []Archive) (*Guest, error) {
	dir, err := os.MkdirTemp("", "guest-")
	if err != nil {
		return nil, err
	}
	g := &Guest{client: cluster.Client, dir: dir}
	if err := g.makeDisk(cluster, images); err != nil {
		return nil, err
	}
	err = commands(
		[]string{"ip", "tuntap", "add", "tap0", "mode", "tap"},
		[]string{"ip", "link", "set", "tap0", "up"},
		[]string{"ip", "route", "add", Address, "dev", "tap0", "src", machine.Address},
		[]string{"ip", "route", "add", podRange, "via", Address, "src", machine.Address},
		[]string{"ip", "route", "add", controlplane.ServiceRange, "via", Address, "src", machine.Address},
	)
	if err != nil {
		return nil, err
	}
	return g, g.Boot()
}

func (g *Guest) path(name string) string { return filepath.Join(g.dir, name) }

// Boot starts a guest that is off, with more arguments for its kernel, and returns when it runs commands.
func (g *Guest) Boot(kernelArguments ...string) error {
	output := &console{path: g.path(fmt.Sprint("console-", len(g.consoles)))}
	g.consoles = append(g.consoles, output)
	// The kernel has the NVMe driver built in, and so needs no initramfs. With a second processor,
	// QEMU 7.2 can run a stale copy of code that the kernel is patching, which ends in "Oops: int3".
	// The node's own timeouts must not depend on what else the machine runs, so it goes first.
	qemu := exec.Command("nice", "-n", "-10", "qemu-system-x86_64", "-accel", "tcg", "-cpu", "Westmere,+rdrand", "-smp", "1", "-m", "3072",
		"-nodefaults", "-display", "none", "-no-reboot", "-serial", "file:"+output.path,
		"-drive", "id=disk,if=none,format=raw,cache=unsafe,file="+g.path("disk"), "-device", "nvme,drive=disk,serial=disk",
		"-netdev", "tap,id=net,ifname=tap0,script=no,downscript=no", "-device", "virtio-net-pci,netdev=net,romfile=",
		"-kernel", os.Getenv("KLOAK_GUEST_KERNEL")+"/vmlinuz",
		"-append", "root=/dev/nvme0n1 rw systemd.unit=node.target panic=-1 "+
			strings.Join(append(kernelArguments, emulationArguments, consoleArguments), " "))
	qemu.Stderr = os.Stderr
	if err := qemu.Start(); err != nil {
		return err
	}
	g.exited = make(chan error, 1)
	go func() { g.exited <- qemu.Wait() }()

	err := await(func() error {
		if !g.IsOn() {
			return nil
		}
		_, err := g.Run("true")
		return err
	})
	early, readErr := output.next()
	if err != nil || !g.IsOn() {
		return errors.Join(fmt.Errorf("the guest did not come up:\n%s", early), err)
	}
	return readErr
}

// IsOn reports whether the guest that was booted still runs. A panic of its kernel ends it.
func (g *Guest) IsOn() bool { return len(g.exited) == 0 }

// PowerOff shuts the guest down in order, without draining it.
func (g *Guest) PowerOff() error {
	// The shell may be stopped before it has answered.
	_, requestErr := g.Run("systemctl poweroff --no-block")
	select {
	case err := <-g.exited:
		return err
	case <-time.After(patience):
		return errors.Join(errors.New("the guest is still on"), requestErr)
	}
}

// Reboot is PowerOff, then Boot.
func (g *Guest) Reboot(kernelArguments ...string) error {
	if err := g.PowerOff(); err != nil {
		return err
	}
	return g.Boot(kernelArguments...)
}

// No connection is kept, since it would not outlive a boot.
var shell = http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}

// Run runs a shell script as root in the guest, up to its first failure, and returns what it printed.
func (g *Guest) Run(script string) (string, error) {
	response, err := shell.Post("http://"+Address+":7000", "text/plain", strings.NewReader(script))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	output, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("in the guest, %s: %s", script, output)
	}
	return string(output), err
}

// commands runs programs outside the guest, up to the first that fails.
func commands(lines ...[]string) error {
	for _, line := range lines {
		cmd := exec.Command(line[0], line[1:]...)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOPROXY=off")
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", cmd, err, output)
		}
	}
	return nil
}

// await tries until it succeeds, and gives the last error if it never does.
func await(try func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(250 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
