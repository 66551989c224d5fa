package views

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	stdmaps "maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/sandbox/confine"
	"getkloak.io/kloak/sandbox/namespace"
)

const (
	// draftTime is how long an editor has to give a new file a real one's name.
	draftTime = 500 * time.Millisecond
	// While it waits for the disk it has longer, up to this.
	slowDraftTime = 10 * time.Second
	// A file that holds values is no longer than this, and so neither is a copy.
	copySizeMax = 1 << 20

	atHandleFID = 0x200 // AT_HANDLE_FID
)

// replacements keeps the command from opening a file that has taken a real one's place, before
// that can be covered. It knows such a file by its inode, whatever name the command gives it.
//
// An editor first writes a draft beside the file. So an open of any file that another process has
// just made there waits until it is known what the file will be.
type replacements struct {
	sandbox string // its PID namespace

	mu     sync.Mutex
	group  int
	paths  []string           // only ever appended to, as is kin
	kin    []string           // patterns for the kubelet's other versions of the files
	values [2][]secrets.Value // the present ones, and those before
	names  map[entry]bool     // those of the real files, and of the links to them
	taken  map[handle]bool    // the files that have had such a name
	drafts map[handle]draft
}

// A draft is zero once it has been renamed.
type draft struct {
	made  time.Time
	maker int
}

// waitsForDisk says that one of its maker's threads is in a call such as fsync or rename.
func (d draft) waitsForDisk() bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", d.maker)) // the pattern is valid
	return slices.ContainsFunc(threads, func(path string) bool {
		stat, _ := os.ReadFile(path) // a thread that has ended waits for nothing
		return bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" D"))
	})
}

// handle is a struct file_handle, which names an inode.
type handle string

type entry struct {
	dir  handle
	name string
}

func handleAt(dir int, path string, flags int) handle {
	found, _, err := unix.NameToHandleAt(dir, path, flags|atHandleFID)
	if err != nil {
		return ""
	}
	head := binary.NativeEndian.AppendUint32(binary.NativeEndian.AppendUint32(nil, uint32(found.Size())), uint32(found.Type()))
	return handle(append(head, found.Bytes()...))
}

func handleOf(file *os.File) handle { return handleAt(int(file.Fd()), "", unix.AT_EMPTY_PATH) }

// watchReplacements does what it can on a filesystem that reports no inodes: there, a replacement
// is known only while it has the real file's name.
func watchReplacements(pid int) (*replacements, error) {
	group, err := unix.FanotifyInit(unix.FAN_CLOEXEC|unix.FAN_NONBLOCK|unix.FAN_UNLIMITED_QUEUE|unix.FAN_REPORT_DFID_NAME_TARGET, unix.O_RDONLY)
	if err != nil {
		return nil, fmt.Errorf("watch the files that hold values, which needs a kernel with CONFIG_FANOTIFY: %w", err)
	}
	return &replacements{sandbox: pidNamespace(pid), group: group, names: map[entry]bool{}, taken: map[handle]bool{}, drafts: map[handle]draft{}}, nil
}

// watch takes a file's path, and the way that it takes now.
func (r *replacements) watch(path string, w way) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.paths, path) {
		r.paths = append(r.paths, path)
	}
	for _, step := range w {
		dir, name := filepath.Split(step.path)
		if !step.is(unix.S_IFDIR) && unix.FanotifyMark(r.group, unix.FAN_MARK_ADD, unix.FAN_CREATE|unix.FAN_MOVED_TO, unix.AT_FDCWD, dir) == nil {
			r.names[entry{handleAt(unix.AT_FDCWD, dir, 0), name}] = true
		}
		// The kubelet writes each version into a new directory beside this link, and then swaps the link.
		if rest, ok := within(w.end().path, dir+step.target); ok && name == "..data" {
			if pattern := confine.GlobQuoter.Replace(dir) + "..*/" + confine.GlobQuoter.Replace(rest); !slices.Contains(r.kin, pattern) {
				r.kin = append(r.kin, pattern)
			}
		}
	}
}

// take notes a real file.
func (r *replacements) take(file handle) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.taken[file] = file != ""
}

func (r *replacements) setValues(bound []maps.Secret) {
	var values []secrets.Value
	for _, secret := range bound {
		values = append(values, secret.Value)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.values = [2][]secrets.Value{values, r.values[0]}
}

func pidNamespace(pid int) string {
	namespace, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", pid)) // a process that has ended is in none
	return namespace
}

// refuses decides on a file that the command is waiting to open.
func (r *replacements) refuses(file *os.File, opened inode, id handle) bool {
	// The name comes first: a file that has lost it since is in the queue by then.
	if r.hasRealName(file, opened) {
		return true
	}
	for waited := (time.Time{}); ; time.Sleep(time.Millisecond) {
		// The clock comes first, so that a pause here hides no rename.
		now := time.Now()
		isTaken, isDraft, d := r.standing(id)
		if age := now.Sub(d.made); age > draftTime/2 && age < slowDraftTime && now.Sub(waited) > draftTime/2 && d.waitsForDisk() {
			waited = now
		}
		if isTaken || now.Sub(d.made) > draftTime && now.Sub(waited) > draftTime {
			return isTaken || isDraft && r.holdsValue(file)
		}
	}
}

func (r *replacements) suspects(file *os.File, opened inode, id handle) bool {
	if r.hasRealName(file, opened) {
		return true
	}
	isTaken, isDraft, _ := r.standing(id)
	return isTaken || isDraft
}

func (r *replacements) standing(id handle) (isTaken, isDraft bool, d draft) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.readEvents()
	d, isDraft = r.drafts[id]
	return r.taken[id], isDraft, d
}

func (r *replacements) hasRealName(file *os.File, opened inode) bool {
	r.mu.Lock()
	paths, kin := r.paths, r.kin
	r.mu.Unlock()
	return slices.ContainsFunc(paths, func(path string) bool {
		var there unix.Stat_t
		return unix.Stat(path, &there) == nil && inodeOf(there) == opened
	}) || slices.ContainsFunc(kin, func(pattern string) bool {
		path, _ := os.Readlink(namespace.Path(file))
		matches, _ := filepath.Match(pattern, strings.TrimSuffix(path, " (deleted)"))
		return matches
	})
}

// holdsValue finds the copies that editors keep while a file is open.
func (r *replacements) holdsValue(file *os.File) bool {
	text, _ := io.ReadAll(io.NewSectionReader(file, 0, copySizeMax)) // what cannot be read does not leak
	defer clear(text)
	r.mu.Lock()
	values := slices.Concat(r.values[:]...)
	r.mu.Unlock()
	return slices.ContainsFunc(values, func(value secrets.Value) bool { return bytes.Contains(text, bytes.TrimRight(value.Reveal(), "\r\n")) })
}

// catchUp keeps the kernel's queue short while the command opens nothing.
func (r *replacements) catchUp() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.readEvents()
}

// draftsMax bounds the memory for a directory in which files come and go.
const draftsMax = 1 << 16

func (r *replacements) readEvents() {
	var buffer [4096]byte
	for {
		n, err := unix.Read(r.group, buffer[:])
		if err != nil {
			return
		}
		var event unix.FanotifyEventMetadata
		for rest := buffer[:n]; len(rest) > 0; rest = rest[event.Event_len:] {
			if _, err := binary.Decode(rest, binary.NativeEndian, &event); err != nil {
				break
			}
			at, file := subjectOf(rest[event.Metadata_len:event.Event_len])
			_, isDraft := r.drafts[file]
			switch namespace := pidNamespace(int(event.Pid)); {
			case r.names[at]:
				r.taken[file] = true
			case namespace == r.sandbox:
			case event.Mask&unix.FAN_CREATE != 0:
				r.drafts[file] = draft{time.Now(), int(event.Pid)}
			case isDraft && namespace != "": // or the command could end the wait by renaming it
				r.drafts[file] = draft{}
			}
		}
		if len(r.drafts) > draftsMax {
			stdmaps.DeleteFunc(r.drafts, func(_ handle, d draft) bool { return time.Since(d.made) > slowDraftTime })
		}
	}
}

// subjectOf reads an event's records, each a struct fanotify_event_info_fid.
func subjectOf(records []byte) (at entry, file handle) {
	const start, headSize = 12, 8 // of its struct file_handle
	for len(records) > 0 {
		record := records[:binary.NativeEndian.Uint16(records[2:])]
		end := start + headSize + binary.NativeEndian.Uint32(record[start:])
		if record[0] == unix.FAN_EVENT_INFO_TYPE_DFID_NAME {
			at = entry{handle(record[start:end]), unix.ByteSliceToString(record[end:])}
		} else {
			file = handle(record[start:end])
		}
		records = records[len(record):]
	}
	return at, file
}

func (r *replacements) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	group := r.group
	r.group = -1
	return unix.Close(group)
}
