package hooks

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// librariesMax bounds the libraries that Inspect follows.
const librariesMax = 512

// LibraryDirs are where distributions keep shared libraries.
var LibraryDirs = []string{
	"/usr/local/lib", "/usr/local/lib64",
	"/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu",
	"/lib/aarch64-linux-gnu", "/usr/lib/aarch64-linux-gnu",
	"/lib64", "/usr/lib64", "/lib", "/usr/lib",
}

// Inspect reports on a file, and on the libraries that it links to as far as they are found on this
// machine. It cannot know what a program loads with dlopen.
func Inspect(path string) (Report, error) {
	report, err := inspectFile(path)
	if err != nil {
		return Report{}, err
	}
	seen := map[string]bool{}
	for queue := []Report{report}; len(queue) > 0; queue = queue[1:] {
		for _, name := range withLoaded(queue[0].needed) {
			if seen[name] || len(seen) == librariesMax {
				continue
			}
			seen[name] = true
			if library, ok := queue[0].findLibrary(name); ok {
				queue = append(queue, library)
				if len(library.Stacks) > 0 {
					report.Libraries = append(report.Libraries, library)
				}
			}
		}
	}
	return report, nil
}

// withLoaded adds to the libraries that a file needs the one that is sure to follow by dlopen.
func withLoaded(needed []string) []string {
	if slices.Contains(needed, "libjli.so") {
		return append(needed, "server/libjvm.so")
	}
	return needed
}

func (r Report) findLibrary(name string) (Report, bool) {
	origin, _ := filepath.EvalSymlinks(r.Path) // on failure, the standard places remain
	expand := strings.NewReplacer("$ORIGIN", filepath.Dir(origin), "${ORIGIN}", filepath.Dir(origin))
	for _, dir := range slices.Concat(r.searchPath, LibraryDirs) {
		library, err := inspectFile(filepath.Join(expand.Replace(dir), name))
		if err == nil && library.Arch == r.Arch {
			return library, true
		}
	}
	return Report{}, false
}

func inspectFile(path string) (Report, error) {
	// Without O_NONBLOCK, opening a FIFO would wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return Report{}, err
	}
	defer func() { _ = file.Close() }()
	report, err := Analyze(file)
	if err != nil {
		return Report{}, fmt.Errorf("%s: %w", path, err)
	}
	report.Path = path
	return report, nil
}
