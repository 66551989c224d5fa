package loader

import (
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// DefaultCgroupPath is where systems mount their cgroups.
const DefaultCgroupPath = "/sys/fs/cgroup"

// CgroupRoot finds the cgroup v2 mount: the path itself, or `unified` under it on a hybrid host.
func CgroupRoot(path string) (string, error) {
	if path == "" {
		path = DefaultCgroupPath
	}
	for _, dir := range []string{path, filepath.Join(path, "unified")} {
		if isCgroup2(dir) {
			return dir, nil
		}
	}
	return "", fmt.Errorf("no cgroup v2 file system is mounted at %s or %[1]s/unified: boot with systemd.unified_cgroup_hierarchy=1, or name the mount", path)
}

func isCgroup2(dir string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(dir, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC
}

// cgroupID is the inode number of a cgroup's directory.
func cgroupID(dir string) (uint64, error) {
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		return 0, fmt.Errorf("find the pod's cgroup %s: %w", dir, err)
	}
	if !isCgroup2(dir) {
		return 0, fmt.Errorf("the pod's cgroup %s is not on a cgroup v2 file system", dir)
	}
	return stat.Ino, nil
}
