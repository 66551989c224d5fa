//go:build bench

package bench

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/test/testnet"
)

// client is a running client, which waits to be told how much to do.
type client struct {
	route
	cmd    *exec.Cmd
	counts io.WriteCloser
	lines  *bufio.Reader
	said   testnet.Buffer
}

// launch starts a client, and does not wait for its connections.
func (r route) launch(t *testing.T, w work) *client {
	t.Helper()
	c := &client{route: r, cmd: r.command(t, w)}
	c.cmd.Stderr = &c.said
	var err error
	c.counts, err = c.cmd.StdinPipe()
	testnet.Must(t, err)
	lines, err := c.cmd.StdoutPipe()
	testnet.Must(t, err)
	c.lines = bufio.NewReader(lines)
	testnet.Must(t, r.pod.Do(c.cmd.Start))
	return c
}

func (r route) start(t *testing.T, w work) *client {
	t.Helper()
	c := r.launch(t, w)
	c.do(t, 0)
	if r.started != nil {
		r.started(t, c.cmd.Process.Pid)
	}
	return c
}

// do has the work done so many times, and returns the microseconds that each took.
func (c *client) do(t *testing.T, count int) []float64 {
	t.Helper()
	defer time.AfterFunc(testnet.Patience, func() { _ = c.cmd.Process.Kill() }).Stop()
	fmt.Fprintln(c.counts, count)
	line, err := c.lines.ReadString('\n')
	if err != nil {
		t.Fatalf("the client of route %s ended: %v\n%s", c.name, c.cmd.Wait(), &c.said)
	}
	times := make([]float64, 0, count)
	for field := range strings.FieldsSeq(line) {
		nanoseconds, err := strconv.ParseFloat(field, 64)
		testnet.Must(t, err)
		times = append(times, nanoseconds/1e3)
	}
	if len(times) != count {
		t.Fatalf("the client of route %s gave %d times, not %d", c.name, len(times), count)
	}
	return times
}

// cpu gives the microseconds that the client, any sidecar and the server have run. That includes
// the kernel's handling of the packets that they sent, and so the BPF programs.
func (c *client) cpu(t *testing.T) (total float64) {
	t.Helper()
	for _, pid := range append(c.pids(), c.cmd.Process.Pid) {
		const schedulerClock = 2 // as in clock_getcpuclockid(3)
		var used unix.Timespec
		testnet.Must(t, unix.ClockGettime(int32(^pid<<3|schedulerClock), &used))
		total += float64(used.Nano()) / 1e3
	}
	return total
}

func (c *client) stop() error { return errors.Join(c.counts.Close(), c.cmd.Wait()) }
