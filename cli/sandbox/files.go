package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"getkloak.io/kloak/cli/sandbox/confine"
)

// realPath gives a path that is absolute and free of symbolic links.
func realPath(path string) (string, error) {
	if !filepath.IsAbs(path) {
		dir, err := syscall.Getwd()
		if err != nil {
			return "", fmt.Errorf("find the working directory: %w", err)
		}
		path = dir + "/" + path // not cleaned, since ".." comes after a link is followed
	}
	return filepath.EvalSymlinks(path)
}

// resolveHidden leaves out what has no path to hide, such as a pipe, which has been read dry.
func resolveHidden(files []confine.Hidden) (resolved []confine.Hidden, err error) {
	for _, file := range files {
		info, err := os.Stat(file.Path)
		if err != nil {
			return nil, err
		}
		links := info.Sys().(*syscall.Stat_t).Nlink
		if info.Mode().IsRegular() && links > 1 {
			return nil, fmt.Errorf("%s has %d hard links, and the command could read it through another: make it a file of its own", file.Path, links)
		}
		path, err := realPath(file.Path)
		switch {
		case err == nil && info.Mode()&os.ModeDevice == 0:
			resolved = append(resolved, confine.Hidden{Path: path, Empty: file.Empty})
		case err != nil && info.Mode().IsRegular() && links > 0:
			return nil, fmt.Errorf("hide %s from the command: %w", file.Path, err)
		}
	}
	return resolved, nil
}

func resolveShared(paths []string) (resolved []string, err error) {
	for _, given := range paths {
		path, err := realPath(given)
		if err != nil {
			return nil, fmt.Errorf("share %s: %w", given, err)
		}
		if path == "/" || strings.HasPrefix(path+"/", "/proc/") {
			return nil, fmt.Errorf("sharing %s would let the command read the values: share something narrower", given)
		}
		resolved = append(resolved, path)
	}
	return resolved, nil
}

// inheritedFiles gives the command's standard files, and keeps from it any open descriptor that
// leads past its mounts: a hidden file, or a directory.
func inheritedFiles(standard []*os.File, hide []confine.Hidden) ([]*os.File, error) {
	leaks := func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && (info.IsDir() || info.Mode().IsRegular() && slices.ContainsFunc(hide, func(file confine.Hidden) bool {
			hidden, err := os.Stat(file.Path)
			return err == nil && os.SameFile(info, hidden)
		}))
	}
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return nil, err
	}
	files := slices.Clone(standard)
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if !leaks("/proc/self/fd/" + entry.Name()) {
			continue
		}
		if fd >= len(files) {
			syscall.CloseOnExec(fd)
		} else if files[fd], err = os.OpenFile(os.DevNull, os.O_RDWR, 0); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// machineSockets lists the Unix sockets that are bound to a path.
func machineSockets() ([]string, error) {
	table, err := os.ReadFile("/proc/self/net/unix")
	if err != nil {
		return nil, err
	}
	var paths []string
	for line := range strings.Lines(string(table)) {
		fields, path, found := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		if found && !strings.Contains(fields, "@") {
			paths = append(paths, "/"+path)
		}
	}
	slices.Sort(paths)
	var resolved []string
	for _, path := range slices.Compact(paths) {
		if path, err := filepath.EvalSymlinks(path); err == nil {
			resolved = append(resolved, path)
		}
	}
	return resolved, nil
}
