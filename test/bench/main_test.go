//go:build bench

package bench

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/test/bench/report"
	"getkloak.io/kloak/test/testnet"
)

var (
	quick  = flag.Bool("quick", false, "only check that the benchmark works; the figures mean nothing")
	tools  = flag.String("tools", "", "the `directory` in which scripts/bench.sh has built the clients and the server")
	output = flag.String("o", "", "write the results to this JSON `file`")
)

var results report.Results

// The server has a CPU of its own, as if it were remote.
var podCPU, serverCPU int

type part struct {
	name string
	run  func(*testing.T)
}

var parts = []part{
	{"memory", idleMemory},
	{"keepalive_h1", func(t *testing.T) { keepAlive(t, "h1", "HTTP/1.1") }},
	{"keepalive_h2", func(t *testing.T) { keepAlive(t, "h2", "HTTP/2") }},
	{"audit", auditRecord},
	{"uprobe", emptyUprobe},
	{"new_connection", newConnection},
	{"outside", outsidePods},
	{"other_traffic", otherTraffic},
	{"upload", upload},
	{"download", download},
	{"mask_all", downloadMasked},
	{"in_body", uploadInBody},
	{"chacha20", uploadChaCha20},
	{"run_start", runStart},
	{"run_files", runFiles},
	{"run_relay", runRelay},
	{"adopt", adopt},
	{"scale", scale},
}

func TestMain(m *testing.M) { testnet.Main(m, chooseCPUs, raiseFileLimit) }

// TestBench runs the parts that the arguments name, or all. A missed target is reported, and is no
// failure.
func TestBench(t *testing.T) {
	if *tools == "" {
		t.Fatal("run `make bench` or scripts/bench.sh, which build the clients")
	}
	var names []string
	for _, p := range parts {
		names = append(names, p.name)
	}
	for _, name := range flag.Args() {
		if !slices.Contains(names, name) {
			t.Fatalf("there is no part %q: put flags first, then any of %s", name, strings.Join(names, " "))
		}
	}

	results = report.New(*quick)
	shared = install(t, "shared")
	for _, p := range parts {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), p.name) {
			fmt.Fprintf(os.Stderr, "Measuring %s", p.name)
			start := time.Now()
			t.Run(p.name, p.run)
			fmt.Fprintf(os.Stderr, " (%.0f s)\n", time.Since(start).Seconds())
		}
	}
	results.Complete = flag.NArg() == 0 && !t.Failed()
	fmt.Print("\n", results.Text())
	if *output != "" {
		testnet.Must(t, results.Save(*output))
	}
}

func chooseCPUs() error {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	var cpus []int
	for cpu := 0; len(cpus) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	if len(cpus) < 2 {
		return errors.New("the benchmark needs two CPUs")
	}
	podCPU, serverCPU = cpus[0], cpus[1]
	return nil
}

// raiseFileLimit lets the server, which inherits it, hold the connections of `scale`.
func raiseFileLimit() error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	limit.Cur = max(limit.Cur, 16384)
	limit.Max = max(limit.Max, limit.Cur)
	return unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)
}

// sized picks a figure for a full run or a quick one.
func sized[T any](full, brief T) T {
	if *quick {
		return brief
	}
	return full
}

// copyFile gives a copy that pods can read, and that no process outside the benchmark maps.
func copyFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testnet.Must(t, err)
	copied := filepath.Join(testnet.TempDir(t), filepath.Base(path))
	testnet.Must(t, os.WriteFile(copied, content, 0o755))
	return copied
}

// tool gives a copy of a program that scripts/bench.sh has built.
func tool(t *testing.T, name string) string {
	t.Helper()
	return copyFile(t, filepath.Join(*tools, name))
}
