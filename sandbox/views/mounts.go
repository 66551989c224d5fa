package views

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/sandbox/namespace"
)

// The kernel mounts only what the same namespace has. So views and pins are made in a store inside
// the sandbox, behind a directory that is read-only and that only a capability gets through.
const (
	storeDoor = "/dev/.kloak"
	storeDir  = storeDoor + "/store"
)

const moveMountBeneath = 0x200 // MOVE_MOUNT_BENEATH

// mounts is a sandbox's mount namespace. Its methods, but for do and Close, must be called from do.
type mounts struct {
	namespace *os.File
	store     *os.File
	device    uint64   // the store's
	writable  *os.File // a mount of the store on which no open is held up, as that might wait for a view
	run       *os.File // the sandbox's own /run, if it has one
	made      int
	views     map[*view]stored
	pins      map[inode]string
}

// stored is a file in the store.
type stored struct {
	name string
	inode
}

func enterMounts(pid int) (*mounts, error) {
	file, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", pid))
	if err != nil {
		return nil, err
	}
	m := &mounts{namespace: file, views: map[*view]stored{}, pins: map[inode]string{}}
	var machines unix.Stat_t
	_ = unix.Stat("/run", &machines) // if there is none, the sandbox has none
	err = m.do(func() error {
		if run, own, _ := openAt(unix.AT_FDCWD, "/run", unix.O_PATH|unix.O_DIRECTORY, 0); own.Dev != machines.Dev {
			m.run = run
		} else { // it is shared
			run.Close()
		}
		return m.makeStore()
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("make room for the sandbox's views of files: %w", err), m.Close())
	}
	return m, nil
}

func (m *mounts) makeStore() (err error) {
	const flags = unix.MS_NOSUID | unix.MS_NODEV
	err = errors.Join(
		os.Mkdir(storeDoor, 0), unix.Mount("tmpfs", storeDoor, "tmpfs", flags, "mode=0"),
		os.Mkdir(storeDir, 0), unix.Mount("tmpfs", storeDir, "tmpfs", flags, "mode=0"),
		unix.MountSetattr(unix.AT_FDCWD, storeDoor, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
	if err != nil {
		return err
	}
	var stat unix.Stat_t
	if m.store, stat, err = openAt(unix.AT_FDCWD, storeDir, unix.O_PATH, 0); err != nil {
		return err
	}
	m.device = stat.Dev
	fd, err := unix.OpenTree(unix.AT_FDCWD, storeDir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err == nil {
		m.writable = os.NewFile(uintptr(fd), storeDir)
	}
	return err
}

func (m *mounts) do(f func() error) error {
	return namespace.OnOwnThread(func() error {
		// A thread that shares its working directory may not change its mount namespace.
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		if err := unix.Setns(int(m.namespace.Fd()), unix.CLONE_NEWNS); err != nil {
			return err
		}
		unix.Umask(0)
		return f()
	})
}

func (m *mounts) Close() error {
	m.run.Close()
	m.store.Close()
	m.writable.Close()
	return m.namespace.Close()
}

func (m *mounts) newName() string {
	m.made++
	return strconv.Itoa(m.made)
}

// write puts a view into the store, unless it is there.
func (m *mounts) write(v *view) (stored, error) {
	if known, ok := m.views[v]; ok {
		return known, nil
	}
	name := m.newName()
	fd, err := unix.Openat(int(m.writable.Fd()), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, v.mode)
	if err != nil {
		return stored{}, err
	}
	file := os.NewFile(uintptr(fd), name)
	if v.acl != "" {
		_ = unix.Fsetxattr(fd, aclAttribute, []byte(v.acl), 0) // a kernel may have no ACLs on tmpfs
	}
	var stat unix.Stat_t
	_, err = file.Write(v.content)
	err = errors.Join(err, file.Chown(int(v.uid), int(v.gid)), unix.Fstat(fd, &stat), file.Close(),
		unix.UtimesNanoAt(int(m.store.Fd()), name, []unix.Timespec{v.modified, v.modified}, 0))
	if err == nil {
		m.views[v] = stored{name, inodeOf(stat)}
	}
	return m.views[v], err
}

// keepOnly removes the other views from the store. To a program that watches one, it was replaced.
func (m *mounts) keepOnly(views iter.Seq[*view]) {
	kept := slices.Collect(views)
	for v, file := range m.views {
		if !slices.Contains(kept, v) {
			_ = unix.Unlinkat(int(m.store.Fd()), file.name, 0) // else it only takes room
			delete(m.views, v)
		}
	}
}

// coverTries allows for new files that look like the last, since inode numbers are reused.
const coverTries = 10

// cover lays a view over the file at a path, if the sandbox has one there. It goes on for as long
// as that is replaced as soon as it has been covered.
func (m *mounts) cover(path string, v *view) error {
	source, err := m.write(v)
	if err != nil {
		return err
	}
	var last version
	for tries := 0; tries < coverTries; tries++ {
		target, stat, failure := openAt(unix.AT_FDCWD, path, unix.O_PATH, 0)
		if isAbsent(failure) {
			return nil
		}
		if failure != nil {
			return failure
		}
		if found := (step{stat: stat}); found.is(unix.S_IFDIR) || found.is(unix.S_IFLNK) || inodeOf(stat) == source.inode {
			return target.Close()
		}
		if versionOf(stat) != last {
			last, tries = versionOf(stat), 0
		}
		// Nothing can be mounted on a file while a rename is taking its place.
		if err = errors.Join(m.layOver(target, source), target.Close()); err != nil {
			time.Sleep(time.Duration(tries*tries) * 10 * time.Millisecond)
		}
	}
	return errors.Join(errors.New("a mount still shows the old file"), err)
}

// layOver takes the place of a mount that is there: an older view, or a bind mount of the real file,
// on which a view would not outlast that file. At no moment does the path lead to what lies below.
func (m *mounts) layOver(target *os.File, source stored) error {
	if !isMountRoot(target) {
		return bind(m.store, source.name, target, "", 0)
	}
	dir, _, err := openAt(unix.AT_FDCWD, filepath.Dir(target.Name()), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := bind(m.store, source.name, target, "", moveMountBeneath); err != nil {
		return err
	}
	return unmount(dir, filepath.Base(target.Name()))
}

func isMountRoot(file *os.File) bool {
	var stat unix.Statx_t
	return unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH, 0, &stat) == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// bind makes a read-only mount. An empty name stands for the file before it.
func bind(fromDir *os.File, from string, toDir *os.File, to string, flags int) error {
	tree, err := unix.OpenTree(int(fromDir.Fd()), from, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return err
	}
	return unix.MoveMount(tree, "", int(toDir.Fd()), to, flags|unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

func unmount(dir *os.File, name string) error {
	if err := unix.Fchdir(int(dir.Fd())); err != nil {
		return err
	}
	return unix.Unmount(name, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
}
