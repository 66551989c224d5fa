package secretfile

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseYAML gives nodes, not Go values: a node has its line, and its text as written, so that
// 0012345678 or 1e10000000 never passes through a number.
func parseYAML(text string) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("the file is empty: start it with `secrets:` and a list")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(text, err)
		case len(document.Content) == 0 || isBlank(document.Content[0]):
		case root != nil:
			return nil, errorAt(document.Line, "a second document starts here: put all secrets in one list")
		default:
			root = document.Content[0]
		}
	}
}

var (
	libraryError  = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

const star = "YAML takes a word that starts with * for an alias: put ' around it"

// What commonly makes a file no YAML, and the library has no words for.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("(?m)^ *```"), "this is Markdown's fence around the file: remove it"},
	{regexp.MustCompile(`(?m)^[^#'"\n]*(?:[:-] +|[\[,] *)\*(?:[.,\]\s]|$)`), star},
	{regexp.MustCompile(`(?m)^ *\t\s*[^#\s]`), "YAML is not indented with tabs: use spaces"},
	{regexp.MustCompile(`(?m)^[^#\n]*\x{a0}`), "this line has a no-break space, as text from a web page may: use a plain one"},
}

func syntaxError(text string, err error) error {
	lineOf := func(offset int) int { return 1 + strings.Count(text[:max(offset, 0)], "\n") }
	// The one message of the library that quotes the file.
	if match := unknownAnchor.FindStringSubmatch(err.Error()); match != nil {
		return errorAt(lineOf(strings.Index(text, "*"+match[1])), star)
	}
	for _, slip := range slips {
		if at := slip.pattern.FindStringIndex(text); at != nil {
			return errorAt(lineOf(at[0]), "%s", slip.advice)
		}
	}
	line, cause := 1, "not YAML"
	if match := libraryError.FindStringSubmatch(err.Error()); match != nil {
		number, _ := strconv.Atoi(match[1])
		line, cause = max(number, 1), match[2]
	}
	return errorAt(line, "%s: check the indentation from here on, and put ' around a value that has punctuation", cause)
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isBlank(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

// spelling is what keepPrefix, keep-prefix and KEEP_PREFIX have in common, or host and hosts.
func spelling(key string) string {
	return strings.TrimSuffix(strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(key)), "s")
}

// fields reads a mapping that may have only the given keys.
func fields(node *yaml.Node, what string, keys ...string) (map[string]*yaml.Node, error) {
	if node = resolve(node); node.Kind != yaml.MappingNode {
		return nil, errorAt(node.Line, "%s is made of `key: value` lines, with a space after the colon; its keys are %s", what, strings.Join(keys, ", "))
	}
	found := map[string]*yaml.Node{}
	for pair := range slices.Chunk(node.Content, 2) {
		i := slices.IndexFunc(keys, func(key string) bool { return spelling(key) == spelling(pair[0].Value) })
		switch {
		case i < 0: // not quoted, since a comma or a colon can turn a part of a value into a key
			return nil, errorAt(pair[0].Line, "unknown key at column %d: the keys of %s are %s", pair[0].Column, what, strings.Join(keys, ", "))
		case found[keys[i]] != nil:
			return nil, errorAt(pair[0].Line, "%s is given twice: remove one, or start a new secret with `- name:`", keys[i])
		}
		found[keys[i]] = resolve(pair[1])
	}
	return found, nil
}

func scalar(node *yaml.Node, key string) (string, error) {
	if node.Kind != yaml.ScalarNode || isBlank(node) || strings.TrimSpace(node.Value) == "" {
		return "", errorAt(node.Line, "%s needs one piece of text", key)
	}
	return strings.TrimSpace(node.Value), nil
}

// parseList reads a list, or a text with commas. An empty one is refused, lest it widen a policy.
func parseList[T any](node *yaml.Node, key string, parse func(string) (T, error)) (list T, err error) {
	if node == nil {
		return parse("")
	}
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode && len(node.Content) > 0 {
		items = node.Content
	}
	var texts []string
	for _, item := range items {
		if item = resolve(item); isBlank(item) && len(items) > 1 {
			continue
		}
		// To YAML, `header: X-Api-Key` is a mapping.
		if pair := item.Content; item.Kind == yaml.MappingNode && len(pair) == 2 && pair[1].Kind == yaml.ScalarNode {
			item = &yaml.Node{Kind: yaml.ScalarNode, Value: pair[0].Value + ":" + pair[1].Value, Line: item.Line}
		}
		text, err := scalar(item, key)
		if err != nil {
			return list, errorAt(item.Line, "%s needs a list, or a text with commas, that is not empty", key)
		}
		if _, err := parse(text); err != nil {
			return list, lineError{item.Line, err}
		}
		texts = append(texts, text)
	}
	if len(texts) == 0 {
		return list, errorAt(node.Line, "%s has only empty items", key)
	}
	if list, err = parse(strings.Join(texts, ",")); err != nil {
		return list, lineError{node.Line, err}
	}
	return list, nil
}
