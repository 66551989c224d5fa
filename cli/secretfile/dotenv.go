package secretfile

import (
	"errors"
	"regexp"
	"strings"
)

// envEntry keeps its fault for when it is used, since most of an env file is not Kloak's concern.
type envEntry struct {
	value string
	err   error
}

var (
	assignment = regexp.MustCompile(`^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*`)
	quoted     = regexp.MustCompile(`^(?s:'[^']*'|"(?:[^"\\]|\\.)*")`)
	comment    = regexp.MustCompile(`(?:^|[ \t]+)#.*$`)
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
		if earlier, again := seen[name]; again && earlier != value {
			err = errors.New("the variable is set twice in this file: remove one")
		}
		if err != nil {
			err = inFile(path, lineError{number, err})
		}
		seen[name], l.env[name] = value, envEntry{value, err}
		number, text = number+strings.Count(inQuotes, "\n"), rest
	}
	return nil
}

// envValue reads the quoted start of a value, if there is one, and the rest of its line.
func envValue(inQuotes, tail string) (string, error) {
	remark := comment.FindString(tail)
	value := strings.Trim(strings.TrimSuffix(tail, remark), " \t")
	switch {
	case inQuotes != "" && value != "":
		return "", errors.New("there is text after the closing quote: put one pair of quotes around the whole value")
	case inQuotes != "":
		value = inQuotes[1 : len(inQuotes)-1]
	case strings.HasPrefix(value, `"`) || strings.HasPrefix(value, "'"):
		return "", errors.New("the quote is not closed")
	case cutsValue(remark):
		return "", errComment
	default:
		if err := checkPasted(value); err != nil {
			return "", err
		}
	}
	if !strings.HasPrefix(inQuotes, "'") && (expansion.MatchString(value) || strings.Contains(value, `\`)) {
		return "", errors.New(`the value has a $, ` + "`" + ` or \ that some programs would expand: put ' around it to take it as it stands`)
	}
	return value, nil
}

var errComment = errors.New("a # would cut the value short: put ' around the value, or a space after the # of a comment")

// cutsValue tells a comment that may be the rest of a value from one that is surely a remark.
func cutsValue(comment string) bool {
	text := strings.TrimLeft(strings.TrimSpace(comment), "#")
	return text != "" && text[0] != ' ' && text[0] != '\t'
}
