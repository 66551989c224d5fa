package bpf

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The folders of patch/, lowest first. The first three are plain headers. Each of the others offers
// the layers above it only the header of its name.
var layers = []string{"base", "layout", "crypto", "tcp", "tls", "framing", "secret", "tunnel", "request", "response", "engine", "hooks"}

const plainLayers = 3

// sources maps the path of each file in a layer to its text.
func sources(t *testing.T) map[string]string {
	names, err := filepath.Glob("patch/*/*.[ch]")
	if err != nil || len(names) == 0 {
		t.Fatalf("no sources: %v", err)
	}
	texts := map[string]string{}
	for _, name := range names {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		if level(name) < 0 {
			t.Fatalf("%s is in none of the layers %v", name, layers)
		}
		texts[name] = string(text)
	}
	return texts
}

func level(name string) int { return slices.Index(layers, path.Base(path.Dir(name))) }

var include = regexp.MustCompile(`(?m)^#include "(.*)"`)

// includes lists the files of patch/ that one includes.
func includes(name, text string) (names []string) {
	for _, match := range include.FindAllStringSubmatch(text, -1) {
		if !strings.HasPrefix(match[1], "common/") && !strings.HasPrefix(match[1], "names/") {
			folder := path.Dir(name)
			if strings.HasPrefix(match[1], "patch/") {
				folder = "."
			}
			names = append(names, path.Join(folder, match[1]))
		}
	}
	return names
}

func TestALayerIncludesOnlyTheInterfacesOfLowerOnes(t *testing.T) {
	for name, text := range sources(t) {
		for _, other := range includes(name, text) {
			switch own, its := level(name), level(other); {
			case its < 0 || its > own || path.Ext(other) != ".h":
				t.Errorf("%s includes %s, which is no header of its own layer or a lower one", name, other)
			case its >= plainLayers && its < own && path.Base(other) != layers[its]+".h":
				t.Errorf("%s includes %s, which is not that layer's interface", name, other)
			}
		}
	}
}

func TestOnlyTheDispatcherKnowsOfDNS(t *testing.T) {
	for name, text := range sources(t) {
		for _, match := range include.FindAllStringSubmatch(text, -1) {
			if other := match[1]; strings.HasPrefix(other, "names/") && other != "names/host.h" && name != "patch/hooks/dns.c" {
				t.Errorf("%s includes %s, and may know only which host a connection leads to", name, other)
			}
		}
	}
}

func TestNoChainOfIncludesIsLong(t *testing.T) {
	const filesMax = 12 // after patch.c
	texts := sources(t)
	var longest func(name string) []string
	longest = func(name string) (chain []string) {
		for _, other := range includes(name, texts[name]) {
			if rest := longest(other); len(rest) > len(chain) {
				chain = rest
			}
		}
		return append([]string{name}, chain...)
	}
	for name := range texts {
		if chain := longest(name); len(chain) > filesMax {
			t.Errorf("%d files include each other: %v", len(chain), chain)
		}
	}
}

// The compiler keeps a layer from the scratch space of higher ones. A connection's entry is one
// struct, so there a part belongs to the layer whose file in layout/ declares its type.
func TestALayerUsesNoStateOfAHigherOne(t *testing.T) {
	texts := sources(t)
	entry := regexp.MustCompile(`(?s)struct connection \{.*?\};`).FindString(texts["patch/layout/connection.h"])
	owners := map[string]int{}
	for _, part := range regexp.MustCompile(`(struct \w+) (\w+);`).FindAllStringSubmatch(entry, -1) {
		for i, layer := range layers {
			if strings.Contains(texts["patch/layout/"+layer+".h"], part[1]+" {") {
				owners[part[2]] = i
			}
		}
	}
	if owners["parser"] <= owners["tls"] || owners["tls"] <= owners["stream"] {
		t.Fatalf("the parts of a connection were not found: %v", owners)
	}
	use := regexp.MustCompile(`\bc\)?->(\w+)`)
	for name, text := range texts {
		for _, match := range use.FindAllStringSubmatch(text, -1) {
			if owner := owners[match[1]]; owner > level(name) && level(name) >= plainLayers {
				t.Errorf("%s uses %s, which belongs to %s", name, match[0], layers[owner])
			}
		}
	}
}
