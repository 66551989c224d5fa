package supply

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/cli/secretfile"
	"getkloak.io/kloak/cli/userstate"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/sandbox"
)

const value = "sk_test_0123456789abcdefghij"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// story is a supply in a directory of its own, with the test in the sandbox's place.
type story struct {
	*Supply
	t     *testing.T
	files []sandbox.File

	told     sync.Mutex
	warnings []string
	inUse    string // the first secret's value
}

func newStory(t *testing.T, yaml string, files map[string]string, configure ...func(*Config)) *story {
	t.Helper()
	t.Chdir(t.TempDir())
	files["kloak.yaml"] = yaml
	for name, content := range files {
		must(t, os.WriteFile(name, []byte(content), 0o600))
	}
	file, err := secretfile.Load("kloak.yaml", ".")
	must(t, err)
	s := &story{t: t}
	config := Config{Files: []secretfile.File{file}, Home: ".", State: userstate.Temporary(), Warn: func(err error) {
		s.told.Lock()
		defer s.told.Unlock()
		s.warnings = append(s.warnings, err.Error())
	}}
	config.User.Uid = uint32(os.Getuid())
	for _, change := range configure {
		change(&config)
	}
	s.Supply, err = Read(config)
	must(t, err)
	must(t, s.Complete(t.Context(), 1<<20))
	s.files = s.Files()
	for name, content := range files {
		s.shows(name, content)
	}
	stop, err := s.Follow(t.Context(), func(secrets []maps.Secret) error {
		s.told.Lock()
		defer s.told.Unlock()
		if len(secrets) > 0 {
			s.inUse = string(secrets[0].Value.Reveal())
		}
		return nil
	})
	must(t, err)
	t.Cleanup(stop)
	return s
}

var letters = regexp.MustCompile("[" + bpf.PlaceholderLetters + "]{8,}")

// named writes <NAME> for a secret's placeholder, and <none> for one that is never swapped.
func (s *story) named(text string) string {
	for _, secret := range s.Secrets() {
		text = strings.ReplaceAll(text, secret.Placeholder, "<"+strings.ToLower(secret.Name)+">")
	}
	return letters.ReplaceAllString(text, "<none>")
}

// shows gives what the command reads once a file has this content.
func (s *story) shows(name, content string) string {
	i := slices.IndexFunc(s.files, func(file sandbox.File) bool { return file.Path == name })
	switch {
	case i < 0:
		return content
	case s.files[i].Show == nil:
		return "<unreadable>"
	}
	return string(s.files[i].Show([]byte(content)))
}

func (s *story) want(what, got, expected string) {
	s.t.Helper()
	if got = s.named(got); got != expected {
		s.t.Errorf("%s:\n got %q\nwant %q", what, got, expected)
	}
}

// wantState takes a part of each warning that is new.
func (s *story) wantState(inUse string, warnings ...string) {
	s.t.Helper()
	s.told.Lock()
	defer s.told.Unlock()
	if s.inUse != inUse || !slices.EqualFunc(s.warnings, warnings, strings.Contains) || strings.Contains(strings.Join(s.warnings, ""), "0123456789") {
		s.t.Errorf("got %q and %q, want %q and %q", s.inUse, s.warnings, inUse, warnings)
	}
	s.warnings = nil
}

const oneKey = "envFile: .env\nsecrets: [{name: KEY, hosts: a.example}]\n"

func TestLinesOfAnEnvFile(t *testing.T) {
	const pem = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkq\nhkiG9w0BAQ==\n-----END PRIVATE KEY-----"
	for _, c := range []struct{ line, shown, variable, caution string }{
		{line: "PORT=3000 #dev", variable: "PORT=3000"},
		{line: "export  TITLE = 'a # b'  # c", variable: "TITLE=a # b"},
		{line: "EMPTY_TOKEN=", variable: "EMPTY_TOKEN="},
		{line: "A=1\nA=2", variable: "A=2"},
		{line: "SET=file", variable: "SET=own"},
		{line: "KEPT_SECRET=signs-cookies", variable: "KEPT_SECRET=signs-cookies"},
		{line: "# caf\xe9"},
		{line: "A_TOKEN=encrypted:BDx9abcdefghij"},
		{line: "NAME: shop", caution: "only in the file: NAME (.env:2)"},
		{line: "COLOR=#fff", caution: "only in the file: COLOR"},
		{line: "URL=${HOST}/x", caution: "only in the file: URL"},
		{line: "DB=postgres://${USER}:${PW}@db/x", caution: "only in the file: DB"},
		{"AUTH='Bearer " + value + "'", "AUTH='Bearer <key>'", "AUTH=Bearer <key>", ""},
		{"KEY=" + value + " # again " + value, "KEY=<key> # again <key>", "", ""},
		{"# KEY=an-older-value\n#OLD_TOKEN='older-still'", "# KEY=<key>\n#OLD_TOKEN='<none>'", "", ""},
		{"A_TOKEN=\"abc123xyz\" # x", "A_TOKEN=\"<none>\" # x", "A_TOKEN=<none>", ".env:2: A_TOKEN looks like a credential"},
		{"A_TOKEN=abc#123 #xyz", "A_TOKEN=<none>", "A_TOKEN=<none>", "--pass A_TOKEN"},
		{"A_TOKEN: abc123xyz", "A_TOKEN: <none>", "A_TOKEN=<none>", "bind it (under `secrets`, with its hosts), or"},
		{"DBPASS=abc123xyz", "DBPASS=<none>", "DBPASS=<none>", "DBPASS looks"},
		{"secretKey=abc123xyz", "secretKey=<none>", "secretKey=<none>", "secretKey looks"},
		{line: "BYPASS=everything", variable: "BYPASS=everything"},
		{"OWN_TOKEN=abc123xyz", "OWN_TOKEN=<none>", "OWN_TOKEN=<none>", "OWN_TOKEN looks"},
		{"A_TOKEN=0123456789abcdef\nX=a 0123456789abcdef", "A_TOKEN=<none>\nX=a <none>", "X=a <none>", "A_TOKEN looks"},
		{"DB_PASS=postgres\nDB_USER=postgres", "DB_PASS=<none>\nDB_USER=postgres", "DB_USER=postgres", "DB_PASS looks"},
		{"DB=postgres://app:p%40ss@db:5432/x", "DB=postgres://app:<none>@db:5432/x", "DB=postgres://app:<none>@db:5432/x", "DB looks"},
		{"DB=postgres://postgres:postgres@db/x", "DB=postgres://postgres:<none>@db/x", "DB=postgres://postgres:<none>@db/x", "DB looks"},
		{"HOOK=https://hooks.slack.com/services/T/B/abc", "HOOK=https://hooks.slack.com/<none>", "HOOK=https://hooks.slack.com/<none>", "HOOK looks"},
		{"PEM=" + pem, "PEM=<none>", "PEM=<none>", "PEM looks"},
		{"PEM=\"" + pem + "\"", "PEM=\"<none>\"", "PEM=<none>", "PEM looks"},
		{"# sk_live_9876543210abcdef\n# for production: rediss://:hunter22@cache/1", "# <none>\n# for production: rediss://:<none>@cache/1", "", ""},
		{"A=1 # was sk_live_9876543210abcdef", "A=1 # was <none>", "A=1", ""},
		{"# TODO: revoke ghp_9876543210abcdefghij", "# TODO: revoke <none>", "", ""},
		{line: "# see https://dashboard.example/a-long-page-about-keys"},
		{line: "KEPT_SECRET=sk_live_9876543210abcdef", variable: "KEPT_SECRET=sk_live_9876543210abcdef"},
		{"set OTHER 0123456789abcdef", "set OTHER <none>", "", ""},
	} {
		t.Run(c.line, func(t *testing.T) {
			text := "KEY=" + value + "\n" + c.line + "\n"
			s := newStory(t, oneKey+"pass: KEPT_SECRET", map[string]string{".env": text})
			if c.shown == "" {
				c.shown = c.line
			}
			s.want("the file", s.shows(".env", text), "KEY=<key>\n"+c.shown+"\n")
			env := strings.Split(s.named(strings.Join(s.Environment([]string{"SET=own", "OWN_TOKEN=abc123xyz"}), "\x00")), "\x00")
			name, _, _ := strings.Cut(c.variable, "=")
			if i := slices.IndexFunc(env, func(v string) bool { return strings.HasPrefix(v, name+"=") }); name == "" && len(env) != 3 || name != "" && (i < 0 || env[i] != c.variable) {
				t.Errorf("the variables are %q, want %q", env, c.variable)
			}
			if cautions := s.Cautions(); len(cautions) != min(len(c.caution), 1) || cautions != nil && !strings.Contains(cautions[0].Error(), c.caution) {
				t.Errorf("the cautions are %q, want %q", cautions, c.caution)
			}
			s.wantState(value)
		})
	}
}

func TestFilesKeepTheirEncoding(t *testing.T) {
	utf16 := func(text string) string {
		encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		must(t, err)
		return encoded
	}
	for _, encode := range []func(string) string{utf16, func(text string) string { return "\ufeff" + text }} {
		files := func(key, token string) map[string]string {
			return map[string]string{".env": encode("# é😀\r\nKEY = \"" + key + "\"\r\nA=1"), "token": encode(token + "\r\n")}
		}
		s := newStory(t, "envFile: .env\nsecrets: [{name: KEY, hosts: a.example}, {name: T, hosts: a.example, valueFrom: {file: token}}]", files(value, value+"2"))
		for name, expected := range files(s.Secrets()[0].Placeholder, s.Secrets()[1].Placeholder) {
			if got := s.shows(name, files(value, value+"2")[name]); got != expected {
				t.Errorf("%s: got %q, want %q", name, got, expected)
			}
		}
	}
}

func TestAURLKeepsAllButItsPassword(t *testing.T) {
	const text = "KEY=rediss://:p%40ss%2F0123456789@cache.example:6380/1\nDB=postgres://app:0123456789@db.example/x\nAWS_SECRET_ACCESS_KEY=" + value
	s := newStory(t, "envFile: .env\nsecrets: [{name: KEY}, {name: DB}, {name: AWS_SECRET_ACCESS_KEY, hosts: s3.example}]", map[string]string{".env": text})
	s.wantState("p@ss/0123456789")
	s.want("the variable", s.Environment(nil)[0], "KEY=rediss://:<key>@cache.example:6380/1")
	policy := s.Secrets()[0].Policy
	s.want("the policy", policy.Hosts[0].String()+" "+policy.In.String(), "cache.example login")
	if cautions := s.Cautions(); len(cautions) != 2 || !strings.Contains(cautions[0].Error(), "SCRAM") || !strings.Contains(cautions[1].Error(), "SigV4") {
		t.Errorf("the cautions are %q", cautions)
	}

	// Its password must not go to the old host, nor the old one be lost.
	moved := strings.Replace(text, "0123456789@cache", "9876543210@other", 1)
	s.want("the file", strings.Split(s.shows(".env", moved), "\n")[0], "KEY=rediss://:<key>@cache.example:6380/1")
	s.wantState("p@ss/0123456789", "the text around the credential has changed")
}

func TestAnEnvFileChanges(t *testing.T) {
	s := newStory(t, oneKey, map[string]string{".env": "KEY=" + value})
	const same, shorter, longer = "sk_test_9876543210abcdefghij", "sk_test_0123456789", value + "-and-more"
	for _, step := range []struct{ text, shown, inUse, warning string }{
		{"KEY=" + same + "\nA=1", "KEY=<key>\nA=1", same, ""},
		{"KEY=" + shorter + "\nNEW_TOKEN=abc123xyz", "KEY=<key>\nNEW_TOKEN=<none>", shorter, ""},
		{"KEY=" + longer + "\nX=" + longer, "KEY=<key>\nX=<key>", shorter, "does not fit: the value has 37 bytes and the placeholder 28, and a swap cannot make a request longer. Run the command again to use it, with `maxLength: 256`"},
		{"KEY=" + longer + "!", "KEY=<key>", shorter, ""},
		{"KEY='" + same, "KEY=<key>", shorter, "keeps its last value: .env:1: the quote is not closed"},
		{"A=1", "A=1", shorter, ""},
		{"A=\"\nKEY=" + same + "\nB=\"b\"", "A=1", shorter, "keeps .env and its values as they were"},
		{"KEY=" + value, "KEY=<key>", value, "a fault, which is over"},
	} {
		s.want("the file", s.shows(".env", step.text), step.shown)
		s.wantState(step.inUse, slices.DeleteFunc([]string{step.warning}, func(w string) bool { return w == "" })...)
	}
}

func TestMatchesInOneFile(t *testing.T) {
	const yaml = `secrets:
  - {name: A, hosts: a.example, valueFrom: {file: c.json, match: '"a\d": "([^"]+)"'}}
  - {name: B, hosts: b.example, valueFrom: {file: c.json, match: '"b": "([^"]+)"'}}`
	text := `{"a1": "` + value + `1", "a2": "` + value + `2",` + "\r\n" + ` "b": "` + value + `3", "n": 1}` + "\n\n"
	shown := `{"a1": "<a>", "a2": "<a.2>",` + "\r\n" + ` "b": "<b>", "n": 1}` + "\n\n"
	s := newStory(t, yaml, map[string]string{"c.json": text})
	s.want("the file", s.shows("c.json", text), shown)
	s.want("the variables", strings.Join(s.Environment(nil), " "), "A=<a> B=<b>")
	rotate := strings.NewReplacer("j1", "j7", `"n": 1`, `"n": 2`)
	s.want("after a rotation", s.shows("c.json", rotate.Replace(text)), rotate.Replace(shown))
	s.wantState(value + "7")
	s.want("with no match", s.shows("c.json", `{"renamed": "`+value+`8"}`), rotate.Replace(shown))
	s.wantState(value+"7", "secret A keeps its last value: the expression matches nothing", "secret B keeps")
}

func TestOtherFiles(t *testing.T) {
	files := map[string]string{".env": "KEY=" + value, ".env.backup": "OLD=" + value, ".env.example": "KEY=", ".netrc": "password " + value, "vault": "x"}
	s := newStory(t, oneKey+"hide: [vault, absent]", files)
	s.want("a sibling", s.shows(".env.backup", files[".env.backup"]), "OLD=<key>")
	s.want("a tool's file, after a rotation", s.shows(".netrc", "password a-new-one"), "password <key>")
	s.want("a file with no value", s.shows(".env.example", "KEY=changed"), "KEY=changed")
	s.want("a hidden file", s.shows("vault", "x"), "<unreadable>")
	s.want("kloak.yaml", s.shows("kloak.yaml", oneKey), oneKey)
	literal := "secrets: [{name: KEY, hosts: a.example, value: another-value}]"
	s.want("once it has a value", s.shows("kloak.yaml", literal), oneKey)
	s.wantState(value, "it now has a value in it")
	s = newStory(t, literal, map[string]string{})
	s.want("one that had a value", s.shows("kloak.yaml", literal), "<unreadable>")
}

func TestAProxyThatCannotBeReadIsWarnedOf(t *testing.T) {
	for environ, hosts := range map[string]string{
		"HTTPS_PROXY=http://me:0123456789@proxy:3128":                  "",
		"HTTPS_PROXY=https://me:0123456789@proxy:3128":                 "add a.example,.b.example to NO_PROXY",
		"https_proxy=socks5://proxy:1080 NO_PROXY=a.example":           "add .b.example to NO_PROXY",
		"HTTPS_PROXY=https://proxy:3128 no_proxy=a.example,.b.example": "",
		"ALL_PROXY=socks5h://proxy:1080":                               "add a.example,.b.example to NO_PROXY",
		"ALL_PROXY=socks5h://proxy:1080 HTTPS_PROXY=http://proxy:3128": "",
		"HTTP_PROXY=http://proxy:3128":                                 "",
	} {
		s := newStory(t, "secrets: [{name: KEY, hosts: 'a.example, *.b.example', value: "+value+"}]", map[string]string{},
			func(c *Config) { c.Environ = strings.Fields(environ) })
		if cautions := s.Cautions(); len(cautions) != min(len(hosts), 1) || hosts != "" && !strings.HasSuffix(cautions[0].Error(), hosts) {
			t.Errorf("%s: the cautions are %q, want %q", environ, cautions, hosts)
		}
	}
}
