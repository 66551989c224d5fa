//go:build cluster

package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"getkloak.io/kloak/test/cluster/machine"
	"getkloak.io/kloak/test/testnet"
)

// replica is one `kloakd controller`. Its webhooks are on port, and its status on the next.
type replica struct {
	port int
	cmd  *exec.Cmd
	log  testnet.Buffer
}

// startReplicas starts those that are not running, all at once, so that they race as pods would.
func startReplicas() error {
	deployment, err := cluster.Client.AppsV1().Deployments(system).Get(context.Background(), "kloak-controller", metav1.GetOptions{})
	if err != nil {
		return err
	}
	spec := deployment.Spec.Template.Spec
	kubeconfig, err := kubeconfigOf(spec.ServiceAccountName)
	if err != nil {
		return err
	}
	for _, r := range replicas {
		if r.cmd != nil {
			continue
		}
		r.cmd = exec.Command(kloakd, spec.Containers[0].Args...)
		r.cmd.Args = append(r.cmd.Args, "--webhook-bind-address="+r.address(0),
			"--health-probe-bind-address="+r.address(1), "--metrics-bind-address="+r.address(1))
		r.cmd.Env = []string{"POD_NAMESPACE=" + system, "KLOAK_KUBECONFIG=" + kubeconfig, "KLOAK_SHUTDOWN_DELAY=0s"}
		r.cmd.Stderr = &r.log
		if err := r.cmd.Start(); err != nil {
			return err
		}
	}
	return poll(answering)
}

// answering returns nil if every replica is ready and the API server gets through to both webhooks.
func answering() error {
	for _, r := range replicas {
		if _, err := r.get("/readyz"); err != nil {
			return err
		}
	}
	create := []string{"create", "--dry-run=server", "-f", "-"}
	if _, err := cluster.Run("---\n"+secret("probe", `getkloak.io/probe: ""`, ""), "kubectl", create...); err == nil {
		return errors.New("the validating webhook was passed over")
	}
	_, err := cluster.Run("---\n"+enabledProbe, "kubectl", create...)
	return err
}

const enabledProbe = `{apiVersion: v1, kind: Pod, metadata: {name: probe, labels: {getkloak.io/enabled: "true"}}, spec: {containers: [{name: app, image: app}]}}`

func kubeconfigOf(account string) (string, error) {
	token, err := cluster.Client.CoreV1().ServiceAccounts(system).CreateToken(context.Background(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	config, err := clientcmd.LoadFromFile(cluster.Kubeconfig)
	if err != nil {
		return "", err
	}
	for _, user := range config.AuthInfos {
		user.Token = token.Status.Token
	}
	path := filepath.Join(os.TempDir(), account+".kubeconfig")
	return path, clientcmd.WriteToFile(*config, path)
}

// stop returns the error of the replica's exit.
func (r *replica) stop(signal os.Signal) error {
	cmd := r.cmd
	r.cmd = nil
	return errors.Join(cmd.Process.Signal(signal), cmd.Wait())
}

func (r *replica) address(offset int) string { return fmt.Sprint("127.0.0.1:", r.port+offset) }

func (r *replica) metrics() (string, error) { return r.get("/metrics") }

func (r *replica) get(path string) (string, error) {
	response, err := (&http.Client{Timeout: time.Minute}).Get("http://" + r.address(1) + path)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}

// leader waits until exactly one running replica says that it is the writer.
func leader() (found *replica, err error) {
	err = poll(func() error {
		count := 0
		for _, r := range replicas {
			if text, _ := r.metrics(); strings.Contains(text, "\nkloak_controller_leader 1\n") {
				found = r
				count++
			}
		}
		if count != 1 {
			return fmt.Errorf("there are %d leaders", count)
		}
		return nil
	})
	return found, err
}

// startRelay stands in for kube-proxy: it gives each connection to the next replica that is ready.
func startRelay() error {
	service, err := cluster.Client.CoreV1().Services(system).Get(context.Background(), "kloak-webhook", metav1.GetOptions{})
	if err != nil {
		return err
	}
	if err := machine.AddAddress(service.Spec.ClusterIP); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", service.Spec.ClusterIP+":443")
	if err != nil {
		return err
	}
	go func() {
		for turn := 0; ; turn++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(conn, turn)
		}
	}()
	return nil
}

func relay(conn net.Conn, turn int) {
	defer func() { _ = conn.Close() }()
	for i := range replicas {
		r := replicas[(turn+i)%len(replicas)]
		if _, err := r.get("/readyz"); err != nil {
			continue
		}
		if backend, err := net.Dial("tcp", r.address(0)); err == nil {
			go func() {
				_, _ = io.Copy(backend, conn)
				_ = backend.Close()
			}()
			_, _ = io.Copy(conn, backend)
			return
		}
	}
}
