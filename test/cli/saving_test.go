package cli

import (
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"getkloak.io/kloak/test/testnet"
)

// lurk tries each way to a file that is about to replace .env, until the file "done" exists. Then
// it prints whatever it has read, and how it has failed.
const lurk = `
import glob, os, sys
seen, tries = set(), 0
def show(path):
    seen.add(open(path).read())
os.mkdir("away")
while not os.path.exists("done"):
    try:
        if sys.argv[1] == "link":
            os.link(".env", "away/link")
            try:
                show("away/link")
            finally:
                os.unlink("away/link")
        elif sys.argv[1] == "handle":
            with os.fdopen(os.open(".env", os.O_PATH), "rb", 0) as handle:
                show("/proc/self/fd/%d" % handle.fileno())
        elif sys.argv[1] == "versions":
            show(max(glob.glob("..2*"), key=lambda name: int(name.split(".")[-1])) + "/.env")
        else:
            show(sys.argv[1])
    except OSError as error:
        seen.add("failed: %s\n" % error.strerror)
    if not tries:
        print("ready", flush=True)
    tries += 1
    if len(seen) == 2:
        open("away/two", "w").close()
print(*seen, sep="", end="")
`

// saves are the ways in which a file gets its next version.
var saves = map[string]func(dir string, round int) error{
	"editor": func(dir string, round int) error {
		return errors.Join(os.WriteFile(dir+"/draft", []byte(dotenv(round)), 0o644), os.Rename(dir+"/draft", dir+"/.env"))
	},
	"in place": func(dir string, round int) error { return os.WriteFile(dir+"/.env", []byte(dotenv(round)), 0o644) },
	"kubelet":  project,
}

// lurkThrough gives all that the command has read while a file was saved again and again. Each
// version has a new value, which kloakctl cannot know by its look.
func lurkThrough(t *testing.T, save, way string, pause time.Duration) string {
	cmd := run(t, "--env-file .env "+anySecret, "/usr/bin/python3", "-c", lurk, way)
	testnet.Must(t, saves[save](cmd.Dir, 0))
	p := start(t, cmd)
	p.expect("ready\n")
	// A reader that is meant to get views has had two.
	goesOn := func() bool {
		_, err := os.Stat(cmd.Dir + "/away/two")
		return way == ".env" && err != nil
	}
	for round, start := 0, time.Now(); round < 200 || goesOn() && time.Since(start) < testnet.Patience; round++ {
		testnet.Must(t, saves[save](cmd.Dir, round+1))
		time.Sleep(pause * time.Duration(round%4))
	}
	write(t, cmd.Dir, "done", "")
	want(t, "status", p.wait().ExitStatus(), 0) // wait looks for the values
	return strings.TrimPrefix(p.stdout.String(), "ready\n")
}

func TestAFileThatIsReplacedIsNeverReadable(t *testing.T) {
	t.Parallel()
	for way, save := range map[string]string{".env": "editor", "draft": "editor", "link": "editor", "handle": "editor", "versions": "kubelet"} {
		t.Run(way, func(t *testing.T) {
			if lurkThrough(t, save, way, 200*time.Microsecond) == "" {
				t.Error("the command tried nothing")
			}
		})
	}
}

// slowSave waits before its rename as it would for the disk: a child that has yet to exec keeps its
// parent in the same state.
const slowSave = `
import os, sys
os.mkfifo("away/disk")
os.system("(sleep 2; echo >away/disk) &")
with open("draft", "w") as draft:
    draft.write(sys.argv[1])
os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "away/disk", os.O_RDONLY, 0)])
os.rename("draft", ".env")
`

func TestADraftIsNotReadableWhileItsEditorWaitsForTheDisk(t *testing.T) {
	t.Parallel()
	cmd := run(t, "--env-file .env "+anySecret, "/usr/bin/python3", "-c", lurk, "draft")
	write(t, cmd.Dir, ".env", dotenv(0))
	p := start(t, cmd)
	p.expect("ready\n")
	editor := exec.Command("/usr/bin/python3", "-c", slowSave, dotenv(1))
	editor.Dir = cmd.Dir
	testnet.Output(t, editor)
	write(t, cmd.Dir, "done", "")
	want(t, "status", p.wait().ExitStatus(), 0) // wait looks for the values
	wantIn(t, p.stdout.String(), "failed: ")
}

func TestAReaderGetsAWholeViewThroughEverySave(t *testing.T) {
	t.Parallel()
	view := regexp.MustCompile(`ROUND=\d+\nKEY=\w{38}\nEND=\d+\n`)
	for save := range saves {
		t.Run(save, func(t *testing.T) {
			read := lurkThrough(t, save, ".env", 2*time.Millisecond)
			want(t, "what else it got", view.ReplaceAllString(read, ""), "")
			if versions := len(view.FindAllString(read, -1)); versions < 2 {
				t.Errorf("the command read %d versions", versions)
			}
		})
	}
}

func TestOtherNewFilesAreReadableButNotAnEditorsCopy(t *testing.T) {
	t.Parallel()
	cmd := run(t, "--env-file .env "+anySecret, "sh")
	write(t, cmd.Dir, ".env", "KEY="+value)
	s := adoptShell(t, cmd)
	write(t, cmd.Dir, ".env.swp", "\x00\x00KEY="+value)
	write(t, cmd.Dir, "new.js", "new")
	testnet.Must(t, os.Rename(write(t, cmd.Dir, "draft", "saved"), cmd.Dir+"/saved.js"))
	wantIn(t, s.do("cat .env.swp"), "Operation not permitted")
	want(t, "other files", s.do("echo own >own; cat new.js saved.js own"), "newsavedown")
}
