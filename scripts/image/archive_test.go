package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func untar(t *testing.T, archive []byte) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for reader := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := reader.Next()
		if err == io.EOF {
			return files
		}
		check(t, err)
		if dir, _ := filepath.Split(strings.TrimSuffix(header.Name, "/")); dir != "" && files[dir] == nil {
			t.Errorf("%s comes before its directory", header.Name)
		}
		files[header.Name], err = io.ReadAll(reader)
		check(t, err)
	}
}

func TestEachPlatformGetsItsOwnFiles(t *testing.T) {
	var archive bytes.Buffer
	sum, err := writeArchive(&archive, "1.2.3", []image{
		{"amd64", []file{{"kloakd", 0o755, []byte("for amd64")}}},
		{"arm64", []file{{"kloakd", 0o755, []byte("for arm64")}}},
	})
	check(t, err)
	files := untar(t, archive.Bytes())
	blob := func(d oci.Descriptor) []byte {
		content := files["blobs/sha256/"+d.Digest.Encoded()]
		if digest.FromBytes(content) != d.Digest || int64(len(content)) != d.Size {
			t.Fatalf("no blob matches %v", d)
		}
		return content
	}

	var top, platforms oci.Index
	check(t, json.Unmarshal(files["index.json"], &top))
	check(t, json.Unmarshal(blob(top.Manifests[0]), &platforms))
	if top.Manifests[0].Digest != sum || top.Manifests[0].Annotations[oci.AnnotationRefName] != "1.2.3" || len(platforms.Manifests) != 2 {
		t.Fatalf("the indexes are %v and %v", top, platforms)
	}
	for _, entry := range platforms.Manifests {
		var manifest oci.Manifest
		var config oci.Image
		check(t, json.Unmarshal(blob(entry), &manifest))
		check(t, json.Unmarshal(blob(manifest.Config), &config))
		reader, err := gzip.NewReader(bytes.NewReader(blob(manifest.Layers[0])))
		check(t, err)
		layer, err := io.ReadAll(reader)
		check(t, err)

		want := entry.Platform.Architecture
		if got := string(untar(t, layer)["kloakd"]); got != "for "+want || config.Architecture != want || config.RootFS.DiffIDs[0] != digest.FromBytes(layer) {
			t.Errorf("%s has the program %q and the configuration %v", want, got, config)
		}
	}
}

func TestOnlyContentDecidesTheBytes(t *testing.T) {
	build := func(modified time.Time, mode os.FileMode) []byte {
		directory := t.TempDir()
		for _, command := range commands {
			check(t, os.WriteFile(filepath.Join(directory, command), []byte(command), mode))
			check(t, os.Chtimes(filepath.Join(directory, command), modified, modified))
		}
		output := filepath.Join(directory, "image.tar")
		check(t, run(output, []string{"linux/arm64"}, "1", directory))
		archive, err := os.ReadFile(output)
		check(t, err)
		return archive
	}
	if !bytes.Equal(build(time.Now(), 0o700), build(time.Unix(1e9, 0), 0o644)) {
		t.Error("two builds of the same programs differ")
	}
}

func TestUnknownPlatformIsRefused(t *testing.T) {
	err := run(filepath.Join(t.TempDir(), "image.tar"), []string{"linux/s390x"}, "1", "")
	if err == nil || !strings.Contains(err.Error(), "use linux/amd64 or linux/arm64") {
		t.Errorf("got %v", err)
	}
}
