//go:build bench

package bench

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/test/bench/report"
	"getkloak.io/kloak/test/testnet"
)

// machine runs commands on the node, after a prefix.
type machine struct {
	testnet.Namespace
	prefix []string
	dir    string
	env    []string
}

func (m machine) Command(name string, args ...string) *exec.Cmd {
	all := slices.Concat(m.prefix, []string{name}, args)
	cmd := exec.Command(all[0], all[1:]...)
	cmd.Dir, cmd.Env = m.dir, slices.Clone(m.env)
	return cmd
}

// diskDir lies outside the /run that a sandbox replaces, and on the file system of /tmp.
func diskDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/tmp", "kloak-bench")
	testnet.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func outside(t *testing.T, api *server) route {
	dir := diskDir(t)
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "SSL_CERT_FILE=" + testnet.CAFile, "KLOAK_STATE_DIR=" + testnet.TempDir(t)}
	return route{name: "outside", pod: machine{testnet.Node, nil, dir, env}, to: api, credential: api.Value}
}

// sandboxed takes its secret from an env file, as most projects do. The client is given $KEY.
func sandboxed(t *testing.T, api *server, kloakctl string, flags ...string) route {
	r := outside(t, api)
	m := r.pod.(machine)
	testnet.Must(t, os.WriteFile(filepath.Join(m.dir, ".env"), []byte("KEY="+api.Value+"\n"), 0o600))
	m.prefix = slices.Concat([]string{tool(t, kloakctl), "run", "--env-file", ".env", "--secret", "KEY@" + api.Name}, flags, []string{"--"})
	return route{name: "run", pod: m, to: api, credential: "$KEY"}
}

func withAllOn(t *testing.T, api *server) route {
	return sandboxed(t, api, "kloakctl", "--share", testnet.Dir, "--allow", allowRule, "--audit-log", filepath.Join(testnet.TempDir(t), "audit.log"))
}

func runStart(t *testing.T) {
	api := startAPI(t)
	routes := []route{sandboxed(t, api, "kloakctl-release"), sandboxed(t, api, "kloakctl")}
	all := []series{{route: "release 0.1.0"}, {route: "this build"}}
	pause := sized(200*time.Millisecond, 0) // in which the kernel frees the last sandbox
	var loads []float64
	for number := range sized(12, 2) {
		time.Sleep(pause)
		loads = append(loads, loadAlone(t))
		for _, i := range rand.Perm(len(routes)) {
			time.Sleep(pause)
			cmd, start := routes[i].pod.Command("true"), time.Now()
			testnet.Output(t, cmd)
			if took := time.Since(start); number > 0 {
				cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
				all[i].timed = append(all[i].timed, round{times: []float64{float64(took.Microseconds())}, cpu: float64(cpu.Microseconds())})
			}
		}
	}
	results.AddFigure(floorOf("run_start"), pairwise(loads[1:], all[0].medians(), over)...)
	milliseconds.record("run_start", "`run -- true`", all)
	results.AddRatio("run_start", "`kloakctl run -- true` ÷ the same with release 0.1.0", report.AtMost(0.5), pairwise(all[1].medians(), all[0].medians(), over))
}

// loadAlone times the making of a sandbox's maps and programs, from objects that have been read.
func loadAlone(t *testing.T) float64 {
	build, err := loader.BuiltIn()
	testnet.Must(t, err)
	options := loader.Options{PinDir: filepath.Join(testnet.BPFFS, "alone"), Build: build.ForOnePod()}
	start := time.Now()
	l, err := loader.Install(options)
	took := time.Since(start)
	testnet.Must(t, err)
	testnet.Must(t, errors.Join(l.Close(), os.RemoveAll(options.PinDir)))
	return float64(took.Microseconds())
}

// runFiles measures what the watch on opens and execs costs, in the sandbox and in a pod.
func runFiles(t *testing.T) {
	api, dir := startAPI(t), diskDir(t)
	floor := direct(t, api)
	floor.name = "floor"
	allowEveryOpen(t, floor.pod.(*testnet.Pod))
	routes := []route{outside(t, api), withAllOn(t, api), shared.kloak(t, api, "auth"), floor}
	routes[2].name = "pod"
	for i := range routes {
		routes[i].floats = true
	}

	// In parts, so that the routes can take turns.
	const parts = 12
	files, execs := sized(12_000, 120), sized(1000, 10)
	testnet.Must(t, os.WriteFile(filepath.Join(dir, "files.tar"), archive(t, files/parts), 0o644))
	w := work{client: tool(t, "go"), kind: "shell", script: fmt.Sprintf(`mkdir %[1]s/$STEP && exec tar -xf %[1]s/files.tar -C %[1]s/$STEP`, dir)}
	all := measure(t, plan{rounds: 3, turns: parts, batch: 1, whole: true}, w, routes...)
	milliseconds.record("run_files", fmt.Sprintf("Unpacking %d files", files), all)
	slowdown := func(route int) []float64 { return pairwise(all[route].medians(), all[0].medians(), over) }
	results.AddRatio("run_files", "Unpacking files in the sandbox ÷ outside", report.AtMost(1.2), slowdown(1))
	results.AddRatio("pod_files", "Unpacking files in a pod ÷ outside", report.AtMost(1.2), slowdown(2))
	results.AddFigure(floorOf("run_files"), slowdown(3)...)

	w.script = fmt.Sprintf(`i=0; while [ $i -lt %d ]; do /bin/true; i=$((i+1)); done`, execs/10)
	all = measure(t, plan{rounds: 3, turns: 10, batch: 1, warmUp: 1, whole: true}, w, routes[:3]...)
	milliseconds.record("execs", fmt.Sprintf("%d execs", execs), all)
	results.AddRatio("run_execs", "Starting programs in the sandbox ÷ outside", report.AtMost(1.2), slowdown(1))
	results.AddRatio("pod_execs", "Starting programs in a pod ÷ outside", report.AtMost(1.2), slowdown(2))
}

// archive is like a package's: ten files to a directory, of 200 bytes to 8 KiB.
func archive(t *testing.T, files int) []byte {
	var packed bytes.Buffer
	out, dice := tar.NewWriter(&packed), rand.New(rand.NewPCG(1, 2))
	for i := range files {
		content := bytes.Repeat([]byte("x"), int(200*math.Pow(41, dice.Float64())))
		header := out.WriteHeader(&tar.Header{Name: fmt.Sprintf("lib%d/file%d.js", i/10, i), Mode: 0o644, Size: int64(len(content)), ModTime: time.Unix(1e9, 0)})
		_, err := out.Write(content)
		testnet.Must(t, errors.Join(header, err))
	}
	testnet.Must(t, out.Close())
	return packed.Bytes()
}

func runRelay(t *testing.T) {
	api := startBulkAPI(t, aes128)
	all := transfer(t, "run_relay", "Download under `run`", targetPlan, downloading(), outside(t, api), withAllOn(t, api))
	results.AddRatio("run_relay", "Throughput of a download through the sandbox ÷ outside", report.AtLeast(0.85), ofDirect(all, 1))
}
