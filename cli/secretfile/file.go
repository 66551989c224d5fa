package secretfile

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/secrets"
)

// File is a secrets file. The paths in it have been made to start from the working directory.
type File struct {
	Path    string
	Content []byte

	Secrets  []Declaration
	EnvFiles []string
	Pass     []string // variables of the env files whose real values the command gets
	Hide     []string // files that the command cannot read
}

// HoldsValues reports whether a value is written in the file itself.
func (f File) HoldsValues() bool {
	return slices.ContainsFunc(f.Secrets, func(d Declaration) bool { return d.Source.Literal != nil })
}

// Load reads a secrets file, in which ~ stands for home. It opens no file that the file names.
func Load(path, home string) (File, error) {
	content, err := ReadFile(path)
	if err != nil {
		return File{}, InFile(path, err)
	}
	return Parse(path, content, home)
}

// Parse is Load for a file that has been read.
func Parse(path string, content []byte, home string) (File, error) {
	p := parser{File: File{Path: path, Content: content}, dir: filepath.Dir(path), home: home}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || strings.HasPrefix(path, "/dev/std") {
		p.dir = "."
	}
	entries, err := p.top()
	if err != nil {
		return File{}, InFile(path, err)
	}
	for _, entry := range entries {
		d, err := p.secret(entry)
		if err != nil {
			return File{}, err
		}
		p.Secrets = append(p.Secrets, d)
	}
	return p.File, nil
}

// parser is one file while it is read.
type parser struct {
	File
	dir, home string
	lines     []string
}

// top reads all but the secrets, and returns those.
func (p *parser) top() ([]*yaml.Node, error) {
	text, err := decodeText(p.Content)
	if err != nil {
		return nil, err
	}
	p.lines = strings.Split(text, "\n")
	root, err := parseYAML(text)
	if err != nil {
		return nil, err
	}
	top, err := fields(root, "a secrets file", "secrets", "envFile", "pass", "hide")
	if err != nil {
		return nil, err
	}
	var errs [3]error
	p.EnvFiles, errs[0] = p.paths(top["envFile"], "envFile")
	p.Hide, errs[1] = p.paths(top["hide"], "hide")
	if pass := top["pass"]; pass != nil && !isEmpty(pass) {
		p.Pass, errs[2] = parseList(pass, "pass", ParseNames)
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}

	list := top["secrets"]
	switch none := list == nil || isEmpty(list); {
	case none && p.EnvFiles != nil:
		return nil, nil
	case none || list.Kind != yaml.SequenceNode:
		return nil, errorAt(root.Line, "`secrets:` needs a list, in which each secret starts with `- name:`")
	case len(list.Content) > maps.MaxSecretsPerPod:
		return nil, lineError{list.Content[maps.MaxSecretsPerPod].Line, ErrTooManySecrets}
	}
	return list.Content, nil
}

// ParseNames reads names of an env file's variables, with commas between them.
func ParseNames(list string) ([]string, error) {
	names := strings.Fields(strings.ReplaceAll(list, ",", " "))
	if slices.ContainsFunc(names, func(name string) bool { return !envName.MatchString(name) }) {
		return nil, errVariableName
	}
	return names, nil
}

// paths reads one path, or a list of them.
func (p *parser) paths(node *yaml.Node, key string) (paths []string, err error) {
	if node == nil || isEmpty(node) {
		return nil, nil
	}
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	if len(items) > maps.MaxSecretsPerPod {
		return nil, errorAt(node.Line, "%s has more files than the limit of %d", key, maps.MaxSecretsPerPod)
	}
	for _, item := range items {
		path, err := scalar(resolve(item), key)
		if err != nil {
			return nil, err
		}
		paths = append(paths, p.path(path))
	}
	return paths, nil
}

func (p *parser) path(path string) string {
	if path = p.inHome(path); filepath.IsAbs(path) || p.dir == "." {
		return path
	}
	return p.dir + "/" + path // not cleaned, since ".." comes after a link is followed
}

func (p *parser) inHome(path string) string {
	if rest, found := strings.CutPrefix(path, "~/"); found {
		return filepath.Join(p.home, rest)
	}
	return path
}

func (p *parser) secret(node *yaml.Node) (d Declaration, err error) {
	entry, err := fields(node, "a secret", "name", "value", "valueFrom", "hosts", "port", "in", "keepPrefix", "maxLength", "allow", "mask")
	if err != nil {
		return d, InFile(p.Path, err)
	}
	if entry["name"] == nil {
		return d, InFile(p.Path, errorAt(node.Line, "this secret has no name: add `name:` with the variable in which the command finds the placeholder"))
	}
	d = Declaration{File: p.Path, line: node.Line}
	if d.Name, err = scalar(entry["name"], "name"); err != nil || !variableName.MatchString(d.Name) {
		return d, InFile(p.Path, lineError{entry["name"].Line, errVariableName})
	}

	var errs [8]error
	if entry["hosts"] != nil {
		d.Policy.Hosts, errs[0] = parseList(entry["hosts"], "hosts", secrets.ParseHosts)
	}
	d.Policy.Ports, errs[1] = parseList(entry["port"], "port", secrets.ParsePorts)
	if entry["in"] != nil {
		d.Policy.In, errs[2] = parseList(entry["in"], "in", secrets.ParsePlaces)
	}
	if entry["keepPrefix"] != nil {
		d.Policy.KeepPrefix, errs[3] = scalar(entry["keepPrefix"], "keepPrefix")
	}
	d.Policy.MaxLength, errs[4] = parseScalar(entry["maxLength"], "maxLength", secrets.ParseMaxLength)
	d.Policy.Allow, errs[5] = p.rules(entry["allow"])
	d.Policy.Mask, errs[6] = parseScalar(entry["mask"], "mask", secrets.ParseMask)
	errs[7] = p.source(&d, entry["value"], entry["valueFrom"])
	if err := cmp.Or(errs[:]...); err != nil {
		return d, d.Fault(err)
	}
	return d, nil
}
