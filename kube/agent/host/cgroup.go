package host

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// The kubelet names a pod's cgroup pod<UID> with the cgroupfs driver, and
// kubepods-<class>-pod<UID with underscores>.slice with systemd's.
var podCgroup = regexp.MustCompile(`(?:^|-)pod([0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})(?:\.slice)?$`)

// PodCgroups finds the cgroup of every pod. It does not look inside one, where a pod could have
// made a cgroup with another pod's name.
func (h *Host) PodCgroups() (map[types.UID]string, error) {
	cgroups := map[types.UID]string{}
	err := filepath.WalkDir(h.Cgroups, func(path string, entry fs.DirEntry, err error) error {
		if err != nil && path == h.Cgroups {
			return fmt.Errorf("list cgroups: %w", err)
		}
		// Cgroups come and go during the walk.
		if err != nil || !entry.IsDir() || path == h.Cgroups {
			return nil
		}
		match := podCgroup.FindStringSubmatch(entry.Name())
		if match == nil {
			return nil
		}
		cgroups[types.UID(strings.ReplaceAll(match[1], "_", "-"))] = path
		return fs.SkipDir
	})
	return cgroups, err
}

// Process is a process of a container.
type Process struct {
	PID    int
	Cgroup string // has the container's ID in it, under every runtime
}

// Path gives the path of one of the process's entries in /proc.
func (p Process) Path(entry string) string { return "/proc/" + strconv.Itoa(p.PID) + "/" + entry }

// Processes lists those in a pod's cgroup that run on a container's filesystem. That leaves out
// the runtime's own: monitors, and a container's first process until it has changed its root.
func (h *Host) Processes(cgroup string) []Process {
	nodeRoot, err := os.Stat(h.Root)
	if err != nil {
		return nil
	}
	var processes []Process
	_ = filepath.WalkDir(cgroup, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil
		}
		members, _ := os.ReadFile(filepath.Join(path, "cgroup.procs"))
		for member := range strings.FieldsSeq(string(members)) {
			pid, _ := strconv.Atoi(member)
			process := Process{PID: pid, Cgroup: path}
			if root, err := os.Stat(process.Path("root")); err == nil && !os.SameFile(root, nodeRoot) {
				processes = append(processes, process)
			}
		}
		return nil
	})
	return processes
}
