package probes

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// mount is a line of mountinfo.
type mount struct {
	id         uint64
	path, kind string
	noexec     bool
}

var unescapeMountPath = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func mountsOf(pid int) (mounts []mount, err error) {
	text, err := os.ReadFile(procPath(pid, "mountinfo"))
	for line := range strings.Lines(string(text)) {
		// id parent device root path options optional... - kind
		before, after, _ := strings.Cut(line, " - ")
		fields := strings.Split(before, " ")
		if id, err := strconv.ParseUint(fields[0], 10, 64); err == nil && len(fields) >= 6 {
			kind, _, _ := strings.Cut(after, " ")
			mounts = append(mounts, mount{id, unescapeMountPath.Replace(fields[4]), kind, strings.Contains(fields[5], "noexec")})
		}
	}
	return mounts, err
}

// mountOf gives the id of the mount through which a file was opened.
func mountOf(file *os.File) (uint64, error) {
	var stat unix.Statx_t
	err := unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &stat)
	return stat.Mnt_id, err
}
