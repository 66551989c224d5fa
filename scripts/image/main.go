// Image builds Kloak's container image as an OCI archive, with nothing but Go. The same source,
// version and Go release give the same bytes. Run it from the repository's root.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

var commands = []string{"kloakctl", "kloakd"}

func main() {
	output := flag.String("o", "dist/kloak-image.tar", "the `file` to write")
	platforms := flag.String("platform", "linux/amd64,linux/arm64", "a comma-separated `list` of platforms")
	version := flag.String("version", "dev", "the programs' version, and the image's tag")
	prebuilt := flag.String("bin", "", "take kloakd and kloakctl, for one platform, from this `directory`")
	flag.Parse()

	if err := run(*output, strings.Split(*platforms, ","), *version, *prebuilt); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(output string, platforms []string, version, prebuilt string) error {
	if prebuilt != "" && len(platforms) != 1 {
		return errors.New("-bin holds the programs of one platform: name it with -platform")
	}
	var images []image
	for _, platform := range platforms {
		if platform != "linux/amd64" && platform != "linux/arm64" {
			return fmt.Errorf("there are no BPF objects for %q: use linux/amd64 or linux/arm64", platform)
		}
		architecture := strings.TrimPrefix(platform, "linux/")
		files, err := programs(architecture, version, prebuilt)
		if err != nil {
			return err
		}
		images = append(images, image{architecture, files})
	}

	var archive bytes.Buffer
	digest, err := writeArchive(&archive, version, images)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(output), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(output, archive.Bytes(), 0o644); err != nil {
		return err
	}
	fmt.Println(output, digest)
	return nil
}

// programs reads the commands from a directory, or builds them if none is given.
func programs(architecture, version, directory string) (files []file, err error) {
	if directory == "" {
		if directory, err = os.MkdirTemp("", "kloak-image-"); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(directory)) }()

		build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", directory,
			"-ldflags=-s -w -X getkloak.io/kloak/cli.Version="+version)
		for _, command := range commands {
			build.Args = append(build.Args, "./cli/"+command)
		}
		build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+architecture)
		build.Stderr = os.Stderr
		if err := build.Run(); err != nil {
			return nil, fmt.Errorf("building for %s: %w", architecture, err)
		}
	}
	for _, command := range commands {
		content, err := os.ReadFile(filepath.Join(directory, command))
		if err != nil {
			return nil, err
		}
		files = append(files, file{command, 0o755, content})
	}
	return files, nil
}
