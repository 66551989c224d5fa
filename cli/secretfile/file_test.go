package secretfile_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"getkloak.io/kloak/cli/secretfile"
	"getkloak.io/kloak/cli/supply"
	"getkloak.io/kloak/maps"
)

const (
	value = "sk_test_0123456789abcdefghij"
	clean = `secrets:
  - name: KEY
    value: ` + value + `
    hosts: [api.example.com, '*.example.org']
    port: 443
    in: [header:Authorization]
    keepPrefix: sk_test_
`
)

func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

const usualRoom = 2 << 20

// supplied gives the secrets as `run` would have them.
func supplied(config supply.Config) ([]maps.Secret, error) {
	config.Environ = os.Environ()
	s, err := supply.Read(config)
	if err == nil {
		err = s.Place(usualRoom)
	}
	if err != nil {
		return nil, err
	}
	return s.Secrets(), nil
}

var position = regexp.MustCompile(`^f(?::(\d+))?: `)

// load reads a secrets file whose directory and home are the working directory. An error starts with its line.
func load(text string) (secrets []maps.Secret, err error) {
	file, err := secretfile.Parse("f", []byte(text), must(os.Getwd()))
	if err == nil {
		secrets, err = supplied(supply.Config{Files: []secretfile.File{file}})
	}
	if err != nil {
		err = errors.New(strings.TrimPrefix(position.ReplaceAllString(err.Error(), "line $1: "), "line : "))
	}
	return secrets, err
}

func describe(secrets []maps.Secret) (text string) {
	for _, s := range secrets {
		text += fmt.Sprintln(s.Name, string(s.Value.Reveal()), s.Policy)
	}
	return text
}

func changed(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }

func TestFormsOfOneFileReadAlike(t *testing.T) {
	const want = "KEY " + value + " {[api.example.com *.example.org] [443] header:authorization [] start sk_test_ 0}\n"
	dir := t.TempDir()
	t.Chdir(dir)
	windows := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(value + "\r\n"))
	for name, contents := range map[string]string{"echoed": value + "\n", "windows": windows} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(contents), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("SOURCE", value)
	t.Setenv("KEY", value)

	for name, text := range map[string]string{
		"clean":            clean,
		"byte-order mark":  "\ufeff" + clean,
		"CRLF":             changed("\n", "\r\n"),
		"CR":               changed("\n", "\r"),
		"UTF-16":           must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"document markers": "---\n" + clean + "---\n",
		"letter case":      changed("secrets", "Secrets", "hosts", "HOSTS", "api.example.com", "API.Example.com.", "keepPrefix", "keep-prefix"),
		"quotes":           changed(value, `"`+value+`"`, "443", "'443/tcp'"),
		"comment":          changed(value, value+"  # live"),
		"block":            changed(value, "|\n      "+value),
		"next line":        changed(value, "\n      "+value),
		"commas":           changed("[api.example.com, '*.example.org']", "api.example.com , *.example.org,"),
		"spaced header":    changed("header:", "header: "),
		"variable":         changed("value: "+value, "valueFrom: {env: SOURCE}"),
		"own variable":     changed("    value: "+value+"\n", ""),
		"file":             changed("value: "+value, "valueFrom: {file: echoed}"),
		"Windows file":     changed("value: "+value, "valueFrom: {file: ~/windows}"),
		"JSON": `{"secrets":[{"name":"KEY","value":"` + value + `","hosts":["api.example.com","*.example.org"],` +
			`"port":443,"in":"header:Authorization","keepPrefix":"sk_test_"}]}`,
	} {
		if l, err := load(text); err != nil || describe(l) != want {
			t.Errorf("%s: got %q, %v", name, describe(l), err)
		}
	}
}

func TestValueIsTakenAsWritten(t *testing.T) {
	for _, written := range []string{
		"0012345678", "1e1000000", "0x12345678", "1_000_000_000", "123456789012345678901234567890", "1.10000000",
		"2024-01-02", "12:34:56:78", "pass#word#1", `back\slash\n`, "two  words here", "pässwörd-1",
	} {
		l, err := load(changed(value, written, "    keepPrefix: sk_test_\n", ""))
		if err != nil || string(l[0].Value.Reveal()) != written {
			t.Errorf("%s: got %q, %v", written, describe(l), err)
		}
	}
}

func TestFaultsNameTheLineAndNoValue(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{value, value + " #cdefgh", "line 3: secret KEY: a # would cut"},
		{value, "*" + value, "line 3: YAML takes a word that starts with *"},
		{value, "&" + value, "line 3: secret KEY: YAML gives the value's first character"},
		{value, "!x " + value, "line 3: secret KEY: YAML gives the value's first character"},
		{value, "! " + value, "line 3: secret KEY: YAML gives the value's first character"},
		{value, "{" + value + "}", "line 3: secret KEY: YAML gives the value's first character"},
		{value, value + "\n      more", "line 3: secret KEY: the value goes on over several lines"},
		{value, "'" + value + "\n      more'", "line 3: secret KEY: the value goes on over several lines"},
		{value, ">\n      " + value + "\n      more", "line 3: secret KEY: the value goes on over several lines"},
		{value, "“" + value + "”", "line 3: secret KEY: the value has typographic quotes"},
		{value, value + "\u00a0", "line 3: secret KEY: the value has an invisible character"},
		{value, `"` + value + "\u200b\"", "line 3: secret KEY: the value has an invisible character"},
		{value, "${STRIPE_KEY}", "line 3: secret KEY: variables are not expanded"},
		{value, value + "\xe9", "line 3: this is not UTF-8"},
		{value, value + "\x1b", "line 3: this line has a control character"},
		{value, "short", "line 2: secret KEY: the value has 5 bytes"},
		{"value: " + value, value + ": x", "line 3: unknown key"},
		{"value: " + value, "valueFrom: {env: " + value + "}", "line 3: secret KEY: valueFrom env: the variable is not set"},
		{"value: " + value, "valueFrom: {file: " + value + "}", "line 3: secret KEY: valueFrom file: no such file"},
		{"    value: " + value + "\n", "", "line 2: secret KEY: the variable is not set"},
		{value, value + "\n    valueFrom: {env: A}", "line 4: secret KEY: give only one of value"},
		{value, `'{"token": "` + value + `"}'`, "line 2: secret KEY: the value looks like JSON"},
		{value, "https://hooks.example.com/" + value, "line 2: secret KEY: the value looks like a URL with no password"},
		{value, value + "\n    valueFrom: {match: '(" + value + "'}", "line 4: secret KEY: match: the expression cannot be read"},
		{value, value + "\n    valueFrom: {match: sk_.*}", "line 4: secret KEY: match: the expression has no group"},
		{value, value + "\n    valueFrom: {match: 'token=(.*)'}", "line 2: secret KEY: the expression matches nothing"},
		{value, value + "\n    maxLength: 20", "line 2: secret KEY: the value has 28 bytes, and its maximum length is 20"},
		{value, value + "\n    maxLength: long", "line 4: secret KEY: maxLength: write the most bytes"},
		{"value: " + value, "valueFrom: {command: echo " + value + "}", "line 3: secret KEY: command is a list"},
		{"value: " + value, "valueFrom: {command: [echo " + value + "]}", "line 3: secret KEY: command is a list"},
		{"value: " + value, "valueFrom: {command: [no-such-tool, " + value + "]}", "line 3: secret KEY: valueFrom command: no-such-tool cannot be run"},
		{"value: " + value, "valueFrom: {command: [echo], refresh: 600}", "line 3: secret KEY: refresh: a time needs its unit"},
		{"value: " + value, "valueFrom: {file: token, refresh: 1m}", "line 3: secret KEY: refresh and timeout go with a command"},
		{"secrets:", "pass: [KEY]\nsecrets:", "line 3: secret KEY: it is also to be passed on"},
		{"KEY", "MY-KEY", "line 2: a variable's name"},
		{"'*.example.org'", "*.example.org", "line 4: YAML takes a word that starts with *"},
		{"api.example.com", "https://api.example.com/v1", `line 4: secret KEY: a URL stands in place of a host: write "api.example.com"`},
		{"    hosts: [api.example.com, '*.example.org']\n", "", "line 2: secret KEY: no host is listed"},
		{"443", "", "line 5: secret KEY: port needs a list"},
		{"443", "[]", "line 5: secret KEY: port needs a list"},
		{"443", "70000", "line 5: secret KEY: port \"70000\" is out of range"},
		{"port:", "prot:", "line 5: unknown key"},
		{"    port", "\tport", "line 5: YAML is not indented with tabs"},
		{"in: [header:Authorization]", "port: 80", "line 6: port is given twice"},
		{"keepPrefix: sk_test_\n", "keepPrefix: sk_test_\n" + strings.TrimPrefix(clean, "secrets:\n"), "line 8: secret KEY: another secret has this name"},
		{"keepPrefix: sk_test_\n", "keepPrefix: sk_test_\n---\n" + clean, "line 8: a second document"},
		{"port: ", "port:\u00a0", "line 5: this line has a no-break space"},
		{clean, "```yaml\n" + clean + "```\n", "line 1: this is Markdown"},
		{"secrets:", "// keys\nsecrets:", "line 1: a comment starts with #"},
		{clean, must(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewEncoder().String(clean)), "line 1: this is not UTF-8"},
		{clean, must(utf32.UTF32(utf32.BigEndian, utf32.UseBOM).NewEncoder().String(clean)), "line 1: this is not UTF-8"},
		{clean, "\xff\xfea\x00\x00\xd8", "the file is not in the encoding"},
		{clean, "# nothing\n", "the file is empty"},
	} {
		_, err := load(changed(c.from, c.to))
		if err == nil || !strings.HasPrefix(err.Error(), c.want) || strings.Contains(err.Error(), "0123456789") {
			t.Errorf("%q: got %v, want %s", c.to, err, c.want)
		}
	}
}

func TestSpaceAroundAValueInItsOwnFileIsRefused(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, contents := range []string{value + " \n", value + "\n \n", "\n" + value, "\t" + value, value + "\u00a0"} {
		if err := os.WriteFile(filepath.Join(dir, "token"), []byte(contents), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := load(changed("value: "+value, "valueFrom: {file: token}"))
		if err == nil || !strings.HasPrefix(err.Error(), "line 3: secret KEY: valueFrom file: the file has a space") {
			t.Errorf("%q: got %v", contents, err)
		}
	}
}

func TestOnlyTheSlipThatMattersIsBlamed(t *testing.T) {
	const harmless = "secrets:\n  - name: KEY # a\u00a0b\n    hosts: example.org, *.example.org\n    value: '" + value + "\u00a0'\n"
	for last, want := range map[string]string{
		"\tport: 443":        "line 5: YAML is not indented with tabs",
		"    port:\u00a0443": "line 5: this line has a no-break space",
		"    in: [url, *.x]": "line 5: YAML takes a word that starts with *",
		"    port: 443: 80":  "line 5: mapping values are not allowed",
	} {
		if _, err := load(harmless + last + "\n"); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", last, err, want)
		}
	}
}

// Whatever is typed after `value:`, it is refused without being quoted, or taken as it stands.
func FuzzValue(f *testing.F) {
	for _, seed := range []string{"", "a #b", " # remark", "'", "\n      x", ": x", "\\n", "\u0085", "\n    port: 1"} {
		f.Add("", seed)
		f.Add(seed, "")
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		typed := before + value + after
		if strings.Contains(strings.ToLower(typed), "file") { // a fuzzer must not open the machine's
			return
		}
		l, err := load("secrets:\n  - name: KEY\n    hosts: a.example\n    value: " + typed + "\n")
		if strings.ContainsAny(before, "\r\n") { // the value may be under another key
			return
		}
		if err != nil {
			if strings.Contains(err.Error(), value) {
				t.Fatalf("the error has the value: %v", err)
			}
			return
		}
		got := string(l[0].Value.Reveal())
		if !strings.ContainsAny(before, `'"|>`) && !strings.Contains(typed, got) {
			t.Fatalf("%q was read as %q", typed, got)
		}
	})
}
