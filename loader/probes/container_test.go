package probes_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/loader/probes"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// container is an overlay root in a pod, with none of the machine's files in it.
type container struct {
	pod  *dataplane.Pod
	pid  int
	path string // of its root, from the node
}

// newLayer makes an image layer with the Go client at /bin/client.
func newLayer(t *testing.T) string {
	layer := testnet.TempDir(t)
	copyTo(t, layer+"/bin/client", goClient)
	copyTo(t, layer+"/etc/resolv.conf", "/etc/resolv.conf")
	copyTo(t, layer+testnet.CAFile, testnet.CAFile)
	return layer
}

func newContainer(t *testing.T, pod *dataplane.Pod, layer string) *container {
	first := pod.Program("unused")
	first.Path, first.Args = testnet.Self, []string{"testnet:container", layer, testnet.TempDir(t)}
	first.SysProcAttr.Unshareflags = unix.CLONE_NEWNS
	var output testnet.Buffer
	first.Stdout, first.Stderr = &output, &output
	input, err := first.StdinPipe()
	testnet.Must(t, err)
	testnet.Must(t, pod.Do(first.Start))
	t.Cleanup(func() { _, _ = input.Close(), first.Wait() })
	testnet.Eventually(t, "the container to start", func() bool { return strings.HasSuffix(output.String(), "\n") })
	if output.String() != "ready\n" {
		t.Fatal(&output)
	}
	return &container{pod, first.Process.Pid, fmt.Sprintf("/proc/%d/root", first.Process.Pid)}
}

// runContainer mounts an overlay as its root, and waits for the end of its input.
func runContainer(args []string) error {
	layer, dir := args[0], args[1]
	root := filepath.Join(dir, "root")
	err := errors.Join(os.Mkdir(root, 0o755), os.Mkdir(dir+"/upper", 0o755), os.Mkdir(dir+"/work", 0o755),
		unix.Mount("overlay", root, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work", layer, dir)))
	if err != nil {
		return err
	}
	if err := errors.Join(os.Chdir(root), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH)); err != nil {
		return err
	}
	fmt.Println("ready")
	_, _ = os.Stdin.Read(make([]byte, 1))
	return nil
}

func (c *container) watch(t *testing.T, options probes.WatchOptions) *probes.Watcher {
	return watchProcess(t, c.pod, c.pid, options)
}

func (c *container) run(t *testing.T, argv ...string) {
	t.Helper()
	cmd := c.pod.Program("unused")
	cmd.Path, cmd.Args = testnet.Self, append([]string{"testnet:chroot", c.pod.Path(), c.path}, argv...)
	testnet.Output(t, cmd)
}

func runInContainer(args []string) error {
	network, err := os.Open(args[0])
	if err != nil {
		return err
	}
	if err := errors.Join(unix.Setns(int(network.Fd()), unix.CLONE_NEWNET), unix.Chroot(args[1]), os.Chdir("/")); err != nil {
		return err
	}
	return syscall.Exec(args[2], args[2:], os.Environ())
}
