//go:build bench

package bench

import (
	"math"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"getkloak.io/kloak/test/bench/report"
	"getkloak.io/kloak/test/testnet"
)

// emptyUprobe gives the least that a design with a trap for each write would pay.
func emptyUprobe(t *testing.T) {
	const writes = 100
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.Kprobe, AttachType: ebpf.AttachTraceUprobeMulti, License: "MIT",
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
	})
	testnet.Must(t, err)
	defer program.Close()

	api, goClient, opensslClient := startAPI(t), tool(t, "go"), tool(t, "openssl")
	plain := direct(t, api)
	for _, hook := range []struct{ key, client, file, function string }{
		{"uprobe_go", goClient, goClient, "crypto/tls.(*Conn).Write"},
		{"uprobe_openssl", opensslClient, libraryOf(t, opensslClient, "libssl"), "SSL_write"},
	} {
		probed := plain
		probed.name, probed.started = "probed", func(t *testing.T, pid int) {
			file, err := link.OpenExecutable(hook.file)
			testnet.Must(t, err)
			probe, err := file.UprobeMulti([]string{hook.function}, program, &link.UprobeMultiOptions{PID: uint32(pid)})
			testnet.Must(t, err)
			t.Cleanup(func() { _ = probe.Close() })
		}
		all := measure(t, plan{rounds: 5, turns: 10, batch: 10, warmUp: 10}, work{client: hook.client, kind: "empty-write", size: writes}, plain, probed)
		cost := pairwise(all[1].medians(), all[0].medians(), func(with, without float64) float64 { return (with - without) / writes })
		results.AddFigure(report.Figure{Key: hook.key, Title: "One empty uprobe on `" + hook.function + "`", Unit: "µs"}, cost...)
	}

}

// outsidePods measures a process that has no part in Kloak, but maps a file that a pod's probes are on.
func outsidePods(t *testing.T) {
	const otherPod = math.MaxUint64
	t.Cleanup(func() { testnet.Must(t, shared.Probes().Release(otherPod)) })
	plain := direct(t, startAPI(t))
	for _, stack := range stacks {
		// Each route has copies of its own, since a probe belongs to a file.
		routes := []route{plain, plain}
		var library string
		for i := range routes {
			routes[i].program = tool(t, stack.tool)
			if library = routes[i].program; stack.tool == "openssl" {
				library = copyFile(t, libraryOf(t, routes[i].program, "libcrypto"))
				routes[i].env = []string{"LD_LIBRARY_PATH=" + filepath.Dir(library)}
			}
		}
		testnet.Must(t, shared.Probes().AttachFile(otherPod, library))
		routes[1].name, routes[1].node = "probed file", shared

		all := measure(t, connectPlan, work{kind: "connect"}, routes...)
		latency.record("outside_"+stack.tool, "New connection outside any pod, "+stack.name, all)
		results.AddFigure(report.Figure{
			Key: "outside_" + stack.tool, Title: "Added to a handshake outside any pod that shares a probed file, " + stack.name, Unit: "µs",
		}, pairwise(all[1].medians(), all[0].medians(), minus)...)
	}
}

// libraryOf finds a shared library that a program loads.
func libraryOf(t *testing.T, program, name string) string {
	t.Helper()
	found := regexp.MustCompile(name + `\.so\S* => (\S+)`).FindStringSubmatch(testnet.Output(t, exec.Command("ldd", program)))
	if found == nil {
		t.Fatalf("%s does not load %s", program, name)
	}
	return found[1]
}
