package loader

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/testnet"
)

func TestMain(m *testing.M) {
	testnet.Register("install-and-die", installAndDie)
	testnet.Register("install", func(args []string) error {
		_, err := Install(Options{PinDir: args[0]})
		return err
	})
	testnet.Main(m)
}

var must = testnet.Must

// newPinDir names a directory that does not exist yet, and is uninstalled when the test ends.
func newPinDir(t testing.TB) string {
	parent, err := os.MkdirTemp(testnet.BPFFS, "test")
	must(t, err)
	pinDir := filepath.Join(parent, "kloak")
	t.Cleanup(func() { must(t, Uninstall(pinDir)) })
	return pinDir
}

func mustInstall(t testing.TB, opts Options) *Loader {
	t.Helper()
	l, err := Install(opts)
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

// attachNewPod makes a pod and attaches it, without secrets.
func attachNewPod(t testing.TB, l *Loader) (*testnet.Pod, maps.Network) {
	t.Helper()
	pod := testnet.NewPod(t)
	network, err := FindNetwork(pod.Path())
	must(t, err)
	must(t, l.AttachPod(network, pod.Path(), pod.Cgroup))
	return pod, network
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one that says %q", err, part)
		}
	}
}
