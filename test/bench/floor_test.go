//go:build bench

package bench

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"testing"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/test/bench/report"
	"getkloak.io/kloak/test/testnet"
)

const floorRoute = 2 // its place among the routes, after direct and Kloak

// floorOf names the figure that gives a target's ratio for the floor route.
func floorOf(key string) report.Figure {
	return report.Figure{Key: "floor_" + key, Title: "The floor of `" + key + "`"}
}

func withFloor(t *testing.T, api *server) []route {
	return slices.Insert(allRoutes(t, api), floorRoute, newFloor(t, api, floorReadingREADS_RESPONSES))
}

// newFloor is a pod that has all of Kloak's hooks, but testdata/floor.c for its packets and otherwise
// programs that return at once. Only a faster cipher or fewer hooks could take Kloak past it.
func newFloor(t *testing.T, api *server, reading floorReading) route {
	build, err := loader.BuiltIn()
	testnet.Must(t, err)
	goOn := map[ebpf.ProgramType]int32{ebpf.SchedCLS: -1, ebpf.CGroupSockAddr: 1, ebpf.CGroupSKB: 1, ebpf.SockOps: 1, ebpf.Kprobe: 0}
	for _, spec := range build.Specs {
		delete(spec.Programs, bpf.NodeProgram)
		delete(spec.Programs, bpf.PatchProgReplies)
		// The others are needed to place the probes.
		for _, program := range spec.Programs {
			if verdict, ok := goOn[program.Type]; ok {
				program.Instructions = asm.Instructions{asm.Mov.Imm(asm.R0, verdict), asm.Return()}
			}
		}
	}
	least, err := loadFloor()
	testnet.Must(t, err)
	testnet.Must(t, least.Variables["reads"].Set(reading))
	build.Specs = append(build.Specs, least)
	floor := installBuild(t, fmt.Sprint("floor-", path.Base(t.Name()), reading), build).kloak(t, api, "auth")
	floor.name, floor.credential = "floor", api.Value
	return floor
}

// allowEveryOpen holds up a pod's opens in /tmp as a watcher does, but looks at none.
func allowEveryOpen(t *testing.T, pod *testnet.Pod) {
	fd, err := unix.FanotifyInit(unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK, unix.O_RDONLY|unix.O_CLOEXEC)
	testnet.Must(t, err)
	group := os.NewFile(uintptr(fd), "fanotify")
	t.Cleanup(func() { _ = group.Close() })
	go func() {
		var event unix.FanotifyEventMetadata
		for err := error(nil); !errors.Is(err, os.ErrClosed); {
			if _, err = group.Read(unsafe.Slice((*byte)(unsafe.Pointer(&event)), unsafe.Sizeof(event))); err == nil {
				answer := [2]int32{event.Fd, unix.FAN_ALLOW}
				_, err = group.Write((*[8]byte)(unsafe.Pointer(&answer))[:])
				_ = unix.Close(int(event.Fd))
			}
		}
	}()
	testnet.Must(t, unix.FanotifyMark(fd, unix.FAN_MARK_ADD|unix.FAN_MARK_MOUNT, unix.FAN_OPEN_PERM, unix.AT_FDCWD, fmt.Sprintf("/proc/%d/root/tmp", pod.PID())))
}
