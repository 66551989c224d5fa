//go:build parity

package parity

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"getkloak.io/kloak/loader/javaagent"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// secret is a scenario's own, and the variable in which clients find it.
type secret struct {
	variable string
	dataplane.Spec
}

// route is a set of clients, and their way to the servers.
type route struct {
	name   string
	orders io.WriteCloser

	mu      sync.Mutex
	waiting map[int]*request
}

// startDirect gives the clients the values, in a pod that Kloak does not know.
func startDirect(t *testing.T, secrets []secret, lay func(*testnet.Pod)) *route {
	pod := testnet.NewPod(t)
	for _, s := range secrets {
		pod.Env = append(pod.Env, s.variable+"="+s.Value)
	}
	lay(pod)
	return startRoute(t, "direct", pod, pod.Program(dispatcherName))
}

func startInPod(t *testing.T, secrets []secret, lay func(*testnet.Pod)) *route {
	pod := testnet.NewPod(t)
	pod.Env = append(pod.Env, javaagent.Variable+"="+javaagent.Options("", agentJar))
	var bound []*dataplane.Secret
	for i, s := range secrets {
		bound = append(bound, dataplane.NewSecret(t, s.Spec))
		pod.Env = append(pod.Env, s.variable+"="+bound[i].Placeholder)
	}
	attached := dataplane.Attach(t, pod, bound...)
	lay(pod)
	watchForWarnings(t, attached)
	return startRoute(t, "pod", pod, pod.Program(dispatcherName))
}

// startUnderRun has a pod's network namespace play the machine. So all of the network's faults lie
// beyond the sandbox's relay, as they do on a real one.
func startUnderRun(t *testing.T, secrets []secret, lay func(*testnet.Pod)) *route {
	machine := testnet.NewPod(t)
	lay(machine)
	text := "secrets:\n"
	for _, s := range secrets {
		text += fmt.Sprintf("  - {name: %s, value: '%s', hosts: %s, in: %s}\n", s.variable, s.Value, s.Hosts, s.In)
	}
	file := filepath.Join(testnet.TempDir(t), "secrets.yaml")
	testnet.Must(t, os.WriteFile(file, []byte(text), 0o600))

	cmd := exec.Command(kloakctl, "run", "--secrets", file, "--java",
		"--share", clientsDir, "--share", testnet.Self, "--share", testnet.CAFile, "--", "testnet:"+dispatcherName)
	cmd.Dir, cmd.Env = clientsDir, append(slices.Clone(machine.Env), "PATH=/usr/bin:/bin:"+clientsDir, "KLOAK_STATE_DIR="+testnet.TempDir(t))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return startRoute(t, "run", machine, cmd)
}

func startRoute(t *testing.T, name string, pod *testnet.Pod, dispatcher *exec.Cmd) *route {
	testnet.Must(t, pod.SetResolvConf(resolvConf))
	orders, err := dispatcher.StdinPipe()
	testnet.Must(t, err)
	answers, err := dispatcher.StdoutPipe()
	testnet.Must(t, err)
	var complaints testnet.Buffer
	dispatcher.Stderr, dispatcher.WaitDelay = &complaints, time.Second
	testnet.Must(t, pod.Do(dispatcher.Start))
	t.Cleanup(func() {
		_ = orders.Close()
		defer time.AfterFunc(testnet.Patience, func() { _ = dispatcher.Process.Kill() }).Stop()
		if _ = dispatcher.Wait(); !dispatcher.ProcessState.Success() {
			t.Errorf("%s: the clients ended with %s", name, dispatcher.ProcessState)
		}
		if strings.Contains(complaints.String(), "was not swapped") || strings.Contains(complaints.String(), "(response_unread)") {
			t.Errorf("%s: kloakctl warned of a healthy command", name)
		}
		if t.Failed() {
			t.Logf("%s said:\n%.6000s", name, &complaints)
		}
	})
	r := &route{name: name, orders: orders, waiting: map[int]*request{}}
	go r.readAnswers(answers)
	return r
}

func (r *route) send(request *request) error {
	r.mu.Lock()
	r.waiting[request.id] = request
	r.mu.Unlock()
	_, err := fmt.Fprintln(r.orders, request.order)
	return err
}

// readAnswers passes over any other line. A request that has no answer fails its wave.
func (r *route) readAnswers(answers io.Reader) {
	for lines := bufio.NewScanner(answers); lines.Scan(); {
		number, rest, _ := strings.Cut(lines.Text(), " ")
		id, _ := strconv.Atoi(number)
		r.mu.Lock()
		request := r.waiting[id]
		delete(r.waiting, id)
		r.mu.Unlock()
		if request != nil {
			request.held, request.outcome, _ = strings.Cut(rest, " ")
			request.took = time.Since(request.sent)
			close(request.answered)
		}
	}
}
