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
	image, errs := Image{Dir: dir, Env: []string{"PATH=/bin"}}, []error{os.Chmod(dir, 0o755)}
	for _, program := range programs {
		path, err := exec.LookPath(program)
		if err != nil {
			return Image{}, err
		}
		errs = append(errs, image.add("/bin/"+filepath.Base(program), path), image.AddLibrariesOf(path))
	}
	for path, data := range files {
		errs = append(errs, writeFile(filepath.Join(dir, path), data))
	}
	return image, errors.Join(errs...)
}

// AddLibrariesOf copies in the machine's libraries that programs or other libraries need.
func (i Image) AddLibrariesOf(paths ...string) (err error) {
	// ldd fails for a static program, which has no libraries to list.
	libraries, _ := exec.Command("ldd", paths...).Output()
	for _, library := range libraryPath.FindAllStringSubmatch(string(libraries), -1) {
		if !strings.HasPrefix(library[1], i.Dir) {
			err = errors.Join(err, i.add(library[1], library[1]))
		}
	}
	return err
}

func (i Image) add(path, source string) error {
	data, err := os.ReadFile(source)
	return errors.Join(err, writeFile(filepath.Join(i.Dir, path), data))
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
	name, _, _ := strings.Cut(filepath.Base(reference), ":")
	image, found := n.images[name]
	if !found {
		return Image{}, fmt.Errorf("the test node has no image %s", name)
	}
	return image, nil
}
