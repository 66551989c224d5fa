package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// initName is the name under which the test binary is a container's first process.
const initName = "container-init"

// initSpec is what that process reads from descriptor 3. It answers with a byte once the container
// is created, waits for one, and runs the command: the two halves of an OCI runtime's work.
type initSpec struct {
	Image, Dir   string
	Mounts       []mount
	Args, Env    []string
	WorkingDir   string
	User, Group  int
	Capabilities []int
	ReadOnly     bool
	NoNewPrivs   bool
}

type mount struct {
	Source, Target string
	Type           string // empty for a bind mount
	ReadOnly       bool
}

func init() {
	if os.Args[0] != initName {
		return
	}
	runtime.LockOSThread()
	fmt.Fprintln(os.Stderr, initName+":", runContainer(os.NewFile(3, "runtime")))
	os.Exit(128)
}

func runContainer(parent *os.File) error {
	syscall.CloseOnExec(3)
	var spec initSpec
	if err := json.NewDecoder(parent).Decode(&spec); err != nil {
		return err
	}
	if err := spec.enterRoot(); err != nil {
		return err
	}
	if err := spec.dropPrivileges(); err != nil {
		return err
	}
	for _, variable := range spec.Env {
		if path, found := strings.CutPrefix(variable, "PATH="); found {
			_ = os.Setenv("PATH", path)
		}
	}
	program, err := exec.LookPath(spec.Args[0])
	if err != nil {
		return err
	}
	if _, err := parent.Write([]byte{0}); err != nil {
		return err
	}
	if _, err := parent.Read([]byte{0}); err != nil {
		return err
	}
	return syscall.Exec(program, spec.Args, spec.Env)
}

func (s *initSpec) enterRoot() error {
	root := s.Dir + "/root"
	for _, dir := range []string{root, s.Dir + "/upper", s.Dir + "/work"} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	layers := fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work", s.Image, s.Dir)
	if err := unix.Mount("overlay", root, "overlay", 0, layers); err != nil {
		return fmt.Errorf("mount the root filesystem: %w", err)
	}
	standard := []mount{
		{Type: "proc", Target: "/proc"},
		{Source: root + "/proc/sys", Target: "/proc/sys", ReadOnly: true},
		{Type: "sysfs", Target: "/sys", ReadOnly: true},
		{Source: "/dev/null", Target: "/dev/null"},
		{Source: "/dev/zero", Target: "/dev/zero"},
		{Source: "/dev/random", Target: "/dev/random"},
		{Source: "/dev/urandom", Target: "/dev/urandom"},
	}
	for _, m := range append(standard, s.Mounts...) {
		if err := m.under(root); err != nil {
			return fmt.Errorf("mount %s: %w", m.Target, err)
		}
	}
	if err := errors.Join(os.Chdir(root), unix.PivotRoot(".", ".")); err != nil {
		return fmt.Errorf("change root: %w", err)
	}
	if err := errors.Join(unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/"+s.WorkingDir)); err != nil {
		return err
	}
	if s.ReadOnly {
		return makeReadOnly("/")
	}
	return nil
}

func (m mount) under(root string) error {
	target, flags := filepath.Join(root, m.Target), uintptr(0)
	isFile := false
	if m.Type == "" {
		info, err := os.Stat(m.Source)
		if err != nil {
			return err
		}
		isFile, flags = !info.IsDir(), unix.MS_BIND|unix.MS_REC
	}
	create := func() error { return os.MkdirAll(target, 0o755) }
	if isFile {
		create = func() error { return writeFile(target, nil) }
	}
	if err := create(); err != nil {
		return err
	}
	if err := unix.Mount(m.Source, target, m.Type, flags, ""); err != nil || !m.ReadOnly {
		return err
	}
	return makeReadOnly(target)
}

// makeReadOnly changes one mount, and not the filesystem behind it.
func makeReadOnly(path string) error {
	return unix.MountSetattr(unix.AT_FDCWD, path, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

// dropPrivileges narrows the bounding set, which is all that root has after an exec.
func (s *initSpec) dropPrivileges() error {
	var errs []error
	for capability := range unix.CAP_LAST_CAP + 1 {
		if !slices.Contains(s.Capabilities, capability) {
			errs = append(errs, unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(capability), 0, 0, 0))
		}
	}
	if s.NoNewPrivs {
		errs = append(errs, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	}
	return errors.Join(append(errs, syscall.Setgroups(nil), syscall.Setgid(s.Group), syscall.Setuid(s.User))...)
}
