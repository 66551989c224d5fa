package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// Image is a root filesystem in memory. It holds copies, so a uprobe on one of its files traps
// no process but the pods'.
type Image struct {
	Dir        string `json:"-"`
	Entrypoint []string
	Env        []string
	User       string
}

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

// NewImage makes an image of files, and of programs with their libraries. The programs go to /bin.
func NewImage(files map[string][]byte, programs ...string) (Image, error) {
	dir, err := os.MkdirTemp("", "image-")
	if err != nil {
		return Image{}, err
	}
	errs := []error{os.Chmod(dir, 0o755)}
	add := func(path, source string) {
		data, err := os.ReadFile(source)
		errs = append(errs, err, writeFile(filepath.Join(dir, path), data))
	}
	for _, program := range programs {
		path, err := exec.LookPath(program)
		if err != nil {
			return Image{}, err
		}
		add("/bin/"+filepath.Base(program), path)
		// ldd fails for a static program, which has no libraries to list.
		libraries, _ := exec.Command("ldd", path).Output()
		for _, library := range libraryPath.FindAllStringSubmatch(string(libraries), -1) {
			add(library[1], library[1])
		}
	}
	for path, data := range files {
		errs = append(errs, writeFile(filepath.Join(dir, path), data))
	}
	return Image{Dir: dir, Env: []string{"PATH=/bin"}}, errors.Join(errs...)
}

// LoadImage unpacks an OCI image archive that holds one platform.
func LoadImage(archive string) (Image, error) {
	layout, err := os.MkdirTemp("", "layout-")
	if err != nil {
		return Image{}, err
	}
	defer os.RemoveAll(layout)
	if err := tool("", "tar", "-xf", archive, "-C", layout); err != nil {
		return Image{}, err
	}
	type descriptor struct{ Digest string }
	blob := func(d descriptor) string {
		return filepath.Join(layout, "blobs", strings.Replace(d.Digest, ":", "/", 1))
	}
	var manifest struct {
		Manifests, Layers []descriptor
		Config            descriptor
	}
	for path := filepath.Join(layout, "index.json"); ; path = blob(manifest.Manifests[0]) {
		manifest.Manifests = nil
		if err := readJSON(path, &manifest); err != nil {
			return Image{}, err
		}
		if len(manifest.Manifests) == 0 {
			break
		}
	}
	var config struct{ Config Image }
	if err := readJSON(blob(manifest.Config), &config); err != nil {
		return Image{}, err
	}
	empty, err := NewImage(nil)
	for _, layer := range manifest.Layers {
		err = errors.Join(err, tool("", "tar", "-xf", blob(layer), "-C", empty.Dir))
	}
	config.Config.Dir = empty.Dir
	return config.Config, err
}

func readJSON(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o755)
}

func (n *Node) image(reference string) (Image, error) {
	name, _, _ := strings.Cut(reference, ":")
	image, found := n.images[name]
	if !found {
		return Image{}, fmt.Errorf("the test node has no image %s", name)
	}
	return image, nil
}
