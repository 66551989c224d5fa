package secretfile

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"getkloak.io/kloak/maps"
)

// envEntry keeps its fault for when it is used, since most of an env file is not Kloak's concern.
type envEntry struct {
	value string
	err   error
	path  string
	line  int
}

func (e envEntry) fault(err error) error { return inFile(e.path, lineError{e.line, err}) }

var (
	assignment = regexp.MustCompile(`^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*`)
	quoted     = regexp.MustCompile(`^(?s:'[^']*'|"(?:[^"\\]|\\.)*")`)
	expansion  = regexp.MustCompile("\\$[\\w{($]|`")
)

// ReadEnvFile makes the variables of a .env file available to the secrets that are added later.
//
// Readers of that format disagree on `$`, backslashes and `#`, and a library would silently pick one
// meaning. Here a value on which they would differ is refused.
func (l *Loader) ReadEnvFile(path string) error {
	data, err := readFile(path)
	if err == nil {
		err = l.parseEnv(path, data)
	}
	if err != nil {
		return inFile(path, err)
	}
	return nil
}

func (l *Loader) parseEnv(path string, data []byte) error {
	text, err := decodeText(data)
	if err != nil {
		return err
	}
	if l.env == nil {
		l.env = map[string]envEntry{}
	}
	seen := map[string]string{}
	for number := 1; text != ""; number++ {
		line, rest, _ := strings.Cut(text, "\n")
		if trimmed := strings.TrimSpace(line); trimmed == "" || trimmed[0] == '#' {
			text = rest
			continue
		}
		match := assignment.FindStringSubmatch(line)
		if match == nil {
			return errorAt(number, "this is not of the form NAME=VALUE")
		}
		name, after := match[1], text[len(match[0]):]
		inQuotes := quoted.FindString(after)
		tail, rest, _ := strings.Cut(after[len(inQuotes):], "\n")

		value, err := envValue(inQuotes, tail)
		if errors.Is(err, errAfterQuote) && strings.Contains(inQuotes, "\n") {
			// It has swallowed other lines, which may be the ones that are asked for.
			return lineError{number, errOpenQuote}
		}
		if earlier, again := seen[name]; again && earlier != value {
			err = errors.New("the variable is set twice in this file: remove one")
		}
		seen[name], l.env[name] = value, envEntry{value, err, path, number}
		number, text = number+strings.Count(inQuotes, "\n"), rest
	}
	return nil
}

var (
	errOpenQuote  = errors.New("the quote is not closed")
	errAfterQuote = errors.New("there is text after the closing quote: put one pair of quotes around the whole value")
)

// envValue reads the quoted start of a value, if there is one, and the rest of its line.
func envValue(inQuotes, tail string) (string, error) {
	remark := comment.FindString(tail)
	value := strings.Trim(strings.TrimSuffix(tail, remark), " \t")
	switch {
	case inQuotes != "" && value != "":
		return "", errAfterQuote
	case strings.HasPrefix(inQuotes, "'"):
		return inQuotes[1 : len(inQuotes)-1], nil
	case inQuotes != "":
		value = inQuotes[1 : len(inQuotes)-1]
	case strings.HasPrefix(value, `"`) || strings.HasPrefix(value, "'"):
		return "", errOpenQuote
	case cutsValue(remark):
		return "", errComment
	}
	if expansion.MatchString(value) || strings.Contains(value, `\`) {
		return "", errors.New(`the value has a $, ` + "`" + ` or \ that some programs would expand: put ' around it to take it as it stands`)
	}
	return value, checkPasted(value)
}

// read gives the entry's value, unless no policy could make it a secret's.
func (e envEntry) read() ([]byte, error) {
	value := []byte(e.value)
	if err := cmp.Or(e.err, maps.CheckValue(maps.NewValue(value), maps.Policy{In: maps.Places{Anywhere: true}})); err != nil {
		return nil, e.fault(err)
	}
	return value, nil
}
