package loader

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"getkloak.io/kloak/maps"
)

// Link is one program's attachment to one pod.
type Link struct {
	Pod       maps.PodID     `json:"podID"`
	Program   string         `json:"program"`
	ProgramID ebpf.ProgramID `json:"programID"`
	Kind      string         `json:"kind"` // tcx, netkit or cgroup
	// Target is an interface's index or a cgroup's id, or 0 once that is gone.
	Target uint64 `json:"target"`
}

func podLinksDir(pinDir string, pod maps.PodID) string {
	return filepath.Join(pinDir, linksDir, pod.String())
}

// A link is pinned under its program's name. On one of a pod's other veths, the index is added.
func otherVethPin(program string, veth int) string { return fmt.Sprintf("%s@%d", program, veth) }

func programOfPin(pin string) string {
	program, _, _ := strings.Cut(pin, "@")
	return program
}

// AttachedPods lists the pods that have links, including those that have left.
func (l *Loader) AttachedPods() ([]maps.PodID, error) { return attachedPods(l.pinDir) }

func attachedPods(pinDir string) ([]maps.PodID, error) {
	names, err := namesIn(filepath.Join(pinDir, linksDir))
	var pods []maps.PodID
	for _, name := range names {
		if id, err := strconv.ParseUint(name, 10, 64); err == nil {
			pods = append(pods, maps.PodID(id))
		}
	}
	slices.Sort(pods)
	return pods, err
}

// Links is ListLinks for this installation.
func (l *Loader) Links() ([]Link, error) { return ListLinks(l.pinDir) }

// ListLinks lists the tcx and cgroup links, by pod and program. It needs no lock.
func ListLinks(pinDir string) ([]Link, error) {
	pods, err := attachedPods(pinDir)
	if err != nil {
		return nil, fmt.Errorf("list the links: %w", err)
	}
	links := []Link{}
	for _, pod := range pods {
		names, err := namesIn(podLinksDir(pinDir, pod))
		if err != nil {
			return nil, fmt.Errorf("list the links: %w", err)
		}
		for _, name := range names {
			found, err := readLink(filepath.Join(podLinksDir(pinDir, pod), name))
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err != nil {
				return nil, fmt.Errorf("read link %s of pod %s: %w", name, pod, err)
			}
			found.Pod = pod
			links = append(links, found)
		}
	}
	return links, nil
}

func readLink(path string) (Link, error) {
	pinned, err := link.LoadPinnedLink(path, nil)
	if err != nil {
		return Link{}, err
	}
	defer drop(pinned)
	info, err := pinned.Info()
	if err != nil {
		return Link{}, err
	}
	found := Link{Program: programOfPin(filepath.Base(path)), ProgramID: info.Program}
	switch {
	case info.TCX() != nil:
		found.Kind, found.Target = "tcx", uint64(info.TCX().Ifindex)
	case info.Netkit() != nil:
		found.Kind, found.Target = "netkit", uint64(info.Netkit().Ifindex)
	case info.Cgroup() != nil:
		found.Kind, found.Target = "cgroup", info.Cgroup().CgroupId
	}
	return found, nil
}

// removeLink detaches before it unpins, since the kernel frees an unpinned link only some time later.
func removeLink(path string) error {
	pinned, err := link.LoadPinnedLink(path, nil)
	if err != nil {
		return err
	}
	defer drop(pinned)
	if err := pinned.Detach(); err != nil {
		return err
	}
	return os.Remove(path)
}
