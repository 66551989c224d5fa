package loader

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/test/testnet"
)

func TestPatchRunsAheadOfTheCNIAndHandsPacketsOn(t *testing.T) {
	n := node{pinDir: newPinDir(t), pod: testnet.NewPod(t)}
	// Like a CNI's, it has the last word on each packet.
	cni, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()}})
	must(t, err)
	defer drop(cni)
	attached, err := link.AttachTCX(link.TCXOptions{Interface: n.pod.VethIndex, Program: cni, Attach: ebpf.AttachTCXIngress})
	must(t, err)
	defer drop(attached)

	n.network, err = FindNetwork(n.pod.Path())
	must(t, err)
	must(t, n.start(t, toyRelease(1), Installed).AttachPod(n.network, n.pod.Path(), n.pod.Cgroup))
	wantReleases(t, n.pinDir, n.pod, 1, 1, 1, 0)
}

func TestAttachAddsOnlyWhatIsMissing(t *testing.T) {
	n := newNode(t)
	l := n.start(t, toyRelease(1), Adopted)
	must(t, removeLink(filepath.Join(podLinksDir(n.pinDir, n.network.ID), bpf.NodeProgram)))
	wantReleases(t, n.pinDir, n.pod, 0, 1, 1, 0)
	n.wantOnly(t, l, 1)

	other := filepath.Join(testnet.Cgroup, "other")
	must(t, os.Mkdir(other, 0o700))
	must(t, l.AttachPod(n.network, n.pod.Path(), other))
	wantReleases(t, n.pinDir, n.pod, 1, 1, 0, 0)
	n.wantOnly(t, l, 1)
}

func TestDetachTakesEffectAtOnce(t *testing.T) {
	n := newNode(t)
	l := n.start(t, toyRelease(1), Adopted)
	for range 2 {
		must(t, l.DetachPod(n.network.ID))
		wantReleases(t, n.pinDir, n.pod, 0, 0, 0, 0)
	}
	if links, err := l.Links(); len(links) != 0 || err != nil {
		t.Errorf("the links are %v, %v", links, err)
	}
}

func TestAttachNamesWhatIsWrong(t *testing.T) {
	n := newNode(t)
	l := n.start(t, toyRelease(1), Adopted)
	wantError(t, l.AttachPod(n.network, n.pod.Path(), t.TempDir()), "not on a cgroup v2 file system")
	wantError(t, l.AttachPod(n.network, n.pod.Path(), n.pod.Cgroup+"-gone"), "find the pod's cgroup")
	n.network.Veth = 1 << 20
	wantError(t, l.AttachPod(n.network, n.pod.Path(), n.pod.Cgroup), "find the node's end")
}

func TestACgroupProgramThatAllowsNoOtherIsNamedAsTheCause(t *testing.T) {
	l, pod := mustInstall(t, Options{PinDir: newPinDir(t)}), testnet.NewPod(t)
	network, err := FindNetwork(pod.Path())
	must(t, err)
	above, err := os.Open(pod.Cgroup)
	must(t, err)
	defer drop(above)
	must(t, link.RawAttachProgram(link.RawAttachProgramOptions{
		Target: int(above.Fd()), Program: l.Program(bpf.NamesProgConnect4), Attach: ebpf.AttachCGroupInet4Connect,
	}))
	below := filepath.Join(pod.Cgroup, "below")
	must(t, os.Mkdir(below, 0o700))
	wantError(t, l.AttachPod(network, pod.Path(), below), "connect4", "allows no other beside it")
}

func TestLinksOnASecondVethAreUpgradedAndDetached(t *testing.T) {
	const second = 7000
	n := node{pinDir: newPinDir(t), pod: testnet.NewPod(t)}
	must(t, testnet.Node.IP("link add second index %d up type veth peer v4if0 netns %s", second, n.pod.Name))
	must(t, n.pod.IP("address add 169.254.172.2/22 dev v4if0\nlink set v4if0 up\nroute replace default dev v4if0"))
	var err error
	n.network, err = FindNetwork(n.pod.Path())
	must(t, err)
	if !slices.Equal(n.network.Veths(), []int{n.pod.VethIndex, second}) || len(n.network.Addresses) != 3 {
		t.Fatalf("found %+v", n.network)
	}
	attachedTo := func(veth int) []link.AttachedProgram {
		result, err := link.QueryPrograms(link.QueryOptions{Target: veth, Attach: ebpf.AttachTCXIngress})
		must(t, err)
		return result.Programs
	}
	l := n.start(t, toyRelease(1), Installed)
	must(t, l.AttachPod(n.network, n.pod.Path(), n.pod.Cgroup))
	old := attachedTo(second)
	must(t, l.Close())

	l = n.start(t, toyRelease(2), Upgraded)
	if now := attachedTo(second); len(old) != 1 || len(now) != 1 || now[0].ID == old[0].ID || now[0].ID != attachedTo(n.pod.VethIndex)[0].ID {
		t.Errorf("the second veth had %v, and has %v after the upgrade", old, now)
	}
	must(t, l.DetachPod(n.network.ID))
	if left := attachedTo(second); len(left) > 0 {
		t.Errorf("the second veth still has %v", left)
	}
}

func TestEachProgramIsAttachedAfterThoseItNeeds(t *testing.T) {
	build, err := BuiltIn()
	must(t, err)
	place := map[string]int{}
	for i, h := range build.hooks() {
		place[h.program] = i + 1
	}
	for _, pair := range [][2]string{
		{bpf.PatchProgPatch, bpf.PatchProgTrack}, {bpf.PatchProgReplies, bpf.PatchProgTrack},
		{bpf.PatchProgFenceOut, bpf.PatchProgTrack},
		{bpf.NamesProgConnect4, bpf.PatchProgReplies}, {bpf.NamesProgConnect6, bpf.PatchProgReplies},
	} {
		if first, second := place[pair[0]], place[pair[1]]; first == 0 || first >= second {
			t.Errorf("%s is attached as number %d, and %s as number %d", pair[0], first, pair[1], second)
		}
	}
}

func TestCgroupRoot(t *testing.T) {
	hybrid := t.TempDir()
	_, err := CgroupRoot(hybrid)
	wantError(t, err, "no cgroup v2 file system")
	must(t, os.Symlink(testnet.Cgroup, filepath.Join(hybrid, "unified")))
	for path, want := range map[string]string{hybrid: hybrid + "/unified", testnet.Cgroup: testnet.Cgroup} {
		if got, err := CgroupRoot(path); got != want {
			t.Errorf("%s gives %s, %v", path, got, err)
		}
	}
}

func TestAKernelWithoutTheFeaturesIsToldWhatItLacks(t *testing.T) {
	builder, err := btf.NewBuilder([]btf.Type{&btf.Struct{Name: "bpf_cgroup_link"}}, nil)
	must(t, err)
	types, err := builder.Spec()
	must(t, err)
	for _, result := range checkKernel(types) {
		if result.Name == "cgroup BPF" {
			must(t, result.Err)
		} else {
			wantError(t, result.Err, "lacks "+result.Name, "Linux 6.6 or newer")
		}
	}
}
