package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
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
	return confine.WithBindMounts(resolved)
}

// resolveLinks gives those of the files that were named by a symbolic link, under the link's own
// path. Some editors save a file by putting a new one in the place of the link.
func resolveLinks(files []confine.Hidden) ([]confine.Hidden, error) {
	var links []confine.Hidden
	for _, file := range files {
		if info, err := os.Lstat(file.Path); err != nil || info.Mode().Type() != os.ModeSymlink {
			continue
		}
		dir, name := filepath.Split(file.Path)
		dir, err := realPath(dir)
		if err != nil {
			return nil, err
		}
		if dir != "/dev" && !strings.HasPrefix(dir, "/proc/") { // those stand for descriptors
			links = append(links, confine.Hidden{Path: filepath.Join(dir, name), Empty: file.Empty})
		}
	}
	return confine.WithBindMounts(links)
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
