package cli

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/test/testnet"
)

// console is an interactive bash on a terminal, as a person has it.
type console struct {
	t      *testing.T
	tty    *os.File
	screen testnet.Buffer
	read   int
}

const prompt = "outer> "

func startConsole(t *testing.T) *console {
	cmd := command(t, "bash", "--norc", "--noediting", "-i")
	cmd.Env = append(cmd.Env, "PS1="+prompt, "RUN="+runPrefix+" "+anySecret+" --")
	tty, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	testnet.Must(t, err)
	c := &console{t: t, tty: tty}
	go func() { _, _ = io.Copy(&c.screen, tty) }()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		tty.Close()
		if t.Failed() {
			t.Logf("the screen:\n%s", &c.screen)
		}
	})
	c.enter("", prompt)
	return c
}

// enter types keys, and waits for texts to appear in that order.
func (c *console) enter(keys string, texts ...string) {
	c.t.Helper()
	_, err := c.tty.WriteString(keys)
	testnet.Must(c.t, err)
	for _, text := range texts {
		testnet.Eventually(c.t, "the screen to show "+text, func() bool {
			i := strings.Index(c.screen.String()[c.read:], text)
			if i >= 0 {
				c.read += i + len(text)
			}
			return i >= 0
		})
	}
}

const upperCase = `sh -c 'echo $((6*7)); while read line; do echo $line | tr a-z A-Z; done'`

func TestJobControl(t *testing.T) {
	t.Parallel()
	for name, line := range map[string]string{"alone": "$RUN " + upperCase, "in a pipeline": "$RUN " + upperCase + " | cat"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startConsole(t)
			c.enter(line+"\n", "42")
			c.enter("one\n", "ONE")
			c.enter("\x1a", "Stopped", prompt)
			c.enter("bg; wait; jobs -l\n", "Stopped (tty input)", prompt)
			c.enter("fg\n", "tr a-z")
			c.enter("two\n", "TWO")
			c.enter("\x03", prompt)
			c.enter("echo status $?\n", "status 130")
		})
	}
}

func TestInteractiveShellInside(t *testing.T) {
	t.Parallel()
	c := startConsole(t)
	c.enter("PS1=inner'> ' $RUN sh -i\n", "inner> ")
	testnet.Must(t, pty.Setsize(c.tty, &pty.Winsize{Rows: 30, Cols: 100}))
	c.enter("stty size </dev/tty; tty\n", "30 100", "/dev/console", "inner> ")
	c.enter(upperCase+"\n", "42")
	c.enter("\x1a", "Stopped", "inner> ")
	c.enter("fg\nthree\n", "THREE")
	c.enter("\x03", "inner> ")
	c.enter("exit 7\n", prompt)
	c.enter("echo status $?\n", "status 7")
}

// typeIntoTerminal types a space into its own terminal.
func typeIntoTerminal([]string) error { return unix.IoctlSetPointerInt(0, unix.TIOCSTI, ' ') }

func TestCommandCannotTypeForTheCallersShell(t *testing.T) {
	t.Parallel()
	startConsole(t).enter("$RUN testnet:type\n", "operation not permitted", prompt)
}

func TestScriptGetsItsTerminalBack(t *testing.T) {
	t.Parallel()
	c := startConsole(t)
	c.enter(`sh -c '$RUN bash --norc -ic "sleep 0; exit"; echo $((6*7)); head -1 | tr a-z A-Z'`+"\n", "42")
	c.enter("back\n", "BACK", prompt)
}
