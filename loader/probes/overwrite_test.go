package probes_test

import (
	"debug/elf"
	"errors"
	"os"
	"testing"
	"time"

	"getkloak.io/kloak/loader/hooks"
	"getkloak.io/kloak/loader/probes"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// writablePaths are in a container's writable layer, and in its volume.
var writablePaths = map[string]string{"the writable layer": "/app", "a volume": "/volume/app"}

// newImage makes a layer that also has /checker, which fails if a file is mapped with a breakpoint.
func newImage(t *testing.T) string {
	layer := newLayer(t)
	testnet.Must(t, build(layer+"/checker", "testdata/checker.go"))
	return layer
}

// overwrite gives a program other contents, in place. They have no hooks, but what it had at each
// hook starts as before: newer kernels check that much before they place a breakpoint.
func overwrite(t *testing.T, path string) {
	report, err := hooks.Inspect(path)
	testnet.Must(t, err)
	info, err := os.Stat(path)
	testnet.Must(t, err)
	contents := make([]byte, info.Size())
	copy(contents, elf.ELFMAG)
	for _, hook := range report.Hooks() {
		copy(contents[hook.Offset:], hook.Code[:4])
	}
	testnet.Must(t, os.WriteFile(path, contents, 0o755))
}

func TestAProgramThatIsWrittenOverWithNoWatcherHasNoBreakpoint(t *testing.T) {
	image := newImage(t)
	for name, path := range writablePaths {
		t.Run(name, func(t *testing.T) {
			c, tap := newContainer(t, newPod(t), image), newTap(t)
			watcher := c.watch(t, probes.WatchOptions{})
			copyTo(t, c.path+path, repeater)
			request, end := startRepeater(t, c.command(path, tap.URL))
			request()
			testnet.Must(t, watcher.Close())

			// What runs goes on being captured.
			request()
			tap.WantOpened(t, c.pod)
			end()
			overwrite(t, c.path+path)
			c.run(t, "/checker", path)

			// The next watcher finds the links of a process that has gone.
			c.watch(t, probes.WatchOptions{})
			if types := linkTypes(t, c.pod, path); types != nil {
				t.Errorf("it left links of the types %v", types)
			}
		})
	}
}

func TestAProgramThatIsWrittenOverUnderAWatcherGetsNewProbes(t *testing.T) {
	image := newImage(t)
	for name, options := range map[string]probes.WatchOptions{"for all": {}, "confined": {Confined: true}} {
		t.Run(name, func(t *testing.T) {
			c, tap := newContainer(t, newPod(t), image), newTap(t)
			c.watch(t, options)
			copyTo(t, c.path+"/app", goClient)
			c.run(t, "/app", tap.URL)
			copyTo(t, c.path+"/app", repeater)
			request, end := startRepeater(t, c.command("/app", tap.URL))
			request()
			end()
			tap.WantOpened(t, c.pod)
			overwrite(t, c.path+"/app")
			c.run(t, "/checker", "/app")
		})
	}
}

func TestARunningProgramIsHandedFromWatcherToWatcher(t *testing.T) {
	c, tap := newContainer(t, newPod(t), newLayer(t)), newTap(t)
	wantGone := watchFilesystem(t, c.path+"/volume")
	copyTo(t, c.path+"/volume/app", repeater)
	watcher := c.watch(t, probes.WatchOptions{})
	request, end := startRepeater(t, c.command("/volume/app", tap.URL))
	for range 3 {
		request()
		testnet.Must(t, watcher.Close())
		request()
		watcher = c.watch(t, probes.WatchOptions{})
	}
	tap.WantOpened(t, c.pod)
	if types := linkTypes(t, c.pod, "/volume/app"); len(types) != 1 {
		t.Errorf("the process has links of the types %v, want one", types)
	}
	end()
	testnet.Eventually(t, "its link to go", func() bool { return linkTypes(t, c.pod, "/volume/app") == nil })
	c.stop()
	testnet.Must(t, watcher.Sweep())
	wantGone()
}

func TestAProgramThatIsWrittenOverOnAnUnguardedMountLosesItsProbes(t *testing.T) {
	image := newImage(t)
	c := newContainer(t, newPod(t), image)
	c.watch(t, probes.WatchOptions{NoPermissionEvents: true})
	copyTo(t, c.path+"/volume/app", goClient)
	testnet.Must(t, dataplane.Loader.Probes().ScanRoot(t.Context(), c.pod.Network.ID, c.path, []string{"/volume/app"}))
	overwrite(t, c.path+"/volume/app")
	testnet.Eventually(t, "it to be mapped as written", func() bool { return c.command("/checker", "/volume/app").Run() == nil })
}

// A build writes its program over just after that has run, and so while it is still being searched.
func TestAProgramThatIsEmptiedWhileItIsSearchedIsNoFault(t *testing.T) {
	c := newContainer(t, newPod(t), newImage(t))
	for pause := range 10 {
		copyTo(t, c.path+"/volume/app", goClient)
		scanned := make(chan error)
		go func() {
			scanned <- dataplane.Loader.Probes().ScanRoot(t.Context(), c.pod.Network.ID, c.path, []string{"/volume/app"})
		}()
		time.Sleep(time.Duration(pause) * 300 * time.Microsecond)
		testnet.Must(t, errors.Join(os.Truncate(c.path+"/volume/app", 0), <-scanned))
	}
}
