package loader

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/features"
	"golang.org/x/sys/unix"
)

// CheckResult is one thing that Kloak needs of a machine.
type CheckResult struct {
	Name string
	Err  error // nil if the machine has it; else it says what to change
}

// Check returns the first thing that keeps this machine from running Kloak, or nil.
func Check() error {
	for _, result := range Checks() {
		if result.Err != nil {
			return result.Err
		}
	}
	return nil
}

// Checks tests for each feature and not for a version, since distributions backport features.
func Checks() []CheckResult {
	privileges := checkPrivileges()
	results := []CheckResult{{"architecture", checkArchitecture()}, {"privileges", privileges}}
	types, err := kernelTypes.Kernel()
	if err != nil {
		return append(results, CheckResult{"BTF", fmt.Errorf("the kernel has no BTF: use one built with CONFIG_DEBUG_INFO_BTF=y (%w)", err)})
	}
	results = append(results, CheckResult{Name: "BTF"})
	results = append(results, checkKernel(types)...)
	if privileges == nil {
		results = append(results, CheckResult{"multi-uprobe links", checkUprobes()},
			CheckResult{"reading kernel memory", checkKernelReads(asm.FnProbeReadKernel)})
	}
	return results
}

func checkArchitecture() error {
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return fmt.Errorf("the probes are built for amd64 and arm64, and this machine is %s", runtime.GOARCH)
	}
	return nil
}

func checkPrivileges() error {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return fmt.Errorf("read this process's capabilities: %w", err)
	}
	// CAP_SYS_ADMIN, which entering a namespace needs, includes CAP_BPF and CAP_PERFMON.
	var missing []string
	if sets[0].Effective&(1<<unix.CAP_SYS_ADMIN) == 0 {
		missing = append(missing, "CAP_SYS_ADMIN")
	}
	if sets[0].Effective&(1<<unix.CAP_NET_ADMIN) == 0 {
		missing = append(missing, "CAP_NET_ADMIN")
	}
	if len(missing) > 0 {
		return fmt.Errorf("this process lacks %s: run it as root, for example with sudo", strings.Join(missing, " and "))
	}
	return nil
}

// checkKernel looks for a type or function that comes with each feature, which needs no privileges.
func checkKernel(types *btf.Spec) []CheckResult {
	var results []CheckResult
	for _, feature := range []struct{ name, symbol, option string }{
		{"tcx", "tcx_link", "CONFIG_NET_XGRESS"},
		{"cgroup BPF", "bpf_cgroup_link", "CONFIG_CGROUP_BPF"},
		{"BPF iterators", "bpf_iter_num_new", "CONFIG_BPF_JIT"},
	} {
		result := CheckResult{Name: feature.name}
		if _, err := types.AnyTypesByName(feature.symbol); err != nil {
			result.Err = kernelLacks(feature.name, feature.option)
		}
		results = append(results, result)
	}
	return results
}

func checkUprobes() error {
	switch err := features.HaveBPFLinkUprobeMulti(); {
	case errors.Is(err, unix.EPERM):
		return errors.New("the kernel forbids BPF to this process: run it as root outside any user namespace, in a privileged container if in one, and without kernel lockdown")
	case err != nil:
		return kernelLacks("multi-uprobe links", "CONFIG_UPROBE_EVENTS")
	}
	return nil
}

// checkKernelReads asks the verifier, which under lockdown treats the helper as one that a program
// may not call. The file that names the mode is on a securityfs, which a container does not have.
func checkKernelReads(helper asm.BuiltinFunc) error {
	// The library tries an older helper in the place of a withheld one, and passes that refusal on
	// as it is. Any other failure is one of BPF as a whole, which checkUprobes names.
	if err := features.HaveProgramHelper(ebpf.SchedCLS, helper); errors.Is(err, ebpf.ErrNotSupported) || errors.Is(err, unix.EINVAL) {
		return errors.New("the kernel forbids BPF programs to read its memory, as lockdown=confidentiality does: boot with lockdown=integrity")
	}
	return nil
}

// CheckPermissionEvents tells whether this process may hold a program back until it is probed.
// Kloak runs without that, so it is not among the Checks.
func CheckPermissionEvents() error {
	fd, err := unix.FanotifyInit(unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC, unix.O_RDONLY)
	if err == nil {
		// A directory cannot be executed, so no process ever waits for this mark.
		err = errors.Join(unix.FanotifyMark(fd, unix.FAN_MARK_ADD, unix.FAN_OPEN_EXEC_PERM, unix.AT_FDCWD, "/"), unix.Close(fd))
	}
	return explainPermissionEvents(err)
}

func explainPermissionEvents(err error) error {
	if err == nil {
		return nil
	}
	fix := "use a kernel with CONFIG_FANOTIFY_ACCESS_PERMISSIONS=y"
	if errors.Is(err, unix.EACCES) {
		fix = "the security policy denies fanotify permission events. On Bottlerocket, set the chart's agent.seLinuxType to super_t"
	}
	return fmt.Errorf("a program's first handshake may come before its probe: %s (%w)", fix, err)
}

func kernelLacks(feature, option string) error {
	return fmt.Errorf("this kernel (%s) lacks %s: use Linux 6.6 or newer, built with %s=y", kernelRelease(), feature, option)
}

var kernelRelease = sync.OnceValue(func() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // fails only for a bad pointer
	return unix.ByteSliceToString(name.Release[:])
})

// explainFailure prefers what Check finds, which a user can act on, to a bare errno.
func explainFailure(err error) error {
	if cause := Check(); cause != nil {
		return cause
	}
	return err
}
