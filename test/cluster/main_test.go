//go:build cluster

package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"getkloak.io/kloak/test/cluster/controlplane"
	"getkloak.io/kloak/test/cluster/machine"
	"getkloak.io/kloak/test/cluster/node"
)

const (
	kloakNamespace = "kloak-system"
	chart          = "../../kube/chart"
	pinDir         = machine.Root + "/sys/fs/bpf/kloak"
)

// tenantCorefile is for a DNS server that the cluster does not trust.
const tenantCorefile = ". {\n hosts {\n " + otherAddress + " " + apiHost + "\n }\n}\n"

// The tests share one cluster and run one at a time. Each leaves it as it found it.
var (
	cluster  *controlplane.ControlPlane
	testNode *node.Node
	server   *recorder
	images   map[string]node.Image
)

func TestMain(m *testing.M) {
	machine.Main(func() int {
		if err := setUp(); err != nil {
			fmt.Fprintf(os.Stderr, "set-up: %v\n%s", err, systemLogs())
			return 1
		}
		return m.Run()
	})
}

func setUp() (err error) {
	if server, err = startRecorder(); err != nil {
		return err
	}
	if images, err = buildImages(); err != nil {
		return err
	}
	if cluster, err = controlplane.Start(); err != nil {
		return err
	}
	if testNode, err = node.Start(cluster.Client, images); err != nil {
		return err
	}
	_, applyErr := cluster.Run("", "kubectl", "apply", "-f", "testdata/coredns.yaml")
	_, rolloutErr := cluster.Run("", "kubectl", "rollout", "status", "-n", "kube-system", "deployment/coredns", "--timeout=3m")
	if err := errors.Join(applyErr, rolloutErr); err != nil {
		return err
	}
	return helm("install", "kloak", chart, "--create-namespace")
}

func helm(args ...string) error {
	_, err := cluster.Run("", "helm", append(args, "--namespace", kloakNamespace, "--wait", "--timeout=3m")...)
	return err
}

func buildImages() (map[string]node.Image, error) {
	dir := os.TempDir()
	for _, args := range [][]string{
		{"run", "./scripts/image", "-o", dir + "/image.tar", "-platform", "linux/" + runtime.GOARCH},
		{"build", "-trimpath", "-o", dir + "/client", "./test/cluster/client"},
	} {
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Env = "../..", append(os.Environ(), "CGO_ENABLED=0", "GOPROXY=off")
		if output, err := cmd.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%s: %w\n%s", cmd, err, output)
		}
	}
	files := map[string][]byte{"/etc/ssl/certs/ca-certificates.crt": server.certificate}
	kloak, kloakErr := node.LoadImage(dir + "/image.tar")
	coredns, corednsErr := node.NewImage(map[string][]byte{"/tenant.conf": []byte(tenantCorefile)}, "coredns")
	static, staticErr := node.NewImage(files, dir+"/client")
	script, scriptErr := node.NewImage(files, "sh", dir+"/client")
	curl, curlErr := node.NewImage(files, "curl", "sh", "env", "cat", "sleep")
	java, javaErr := javaImage(files)
	shop := curl
	shop.Entrypoint = []string{"sh", "-c", `env; curl -sS -H "Authorization: Bearer $STRIPE_KEY" https://api.stripe.com/shop; trap exit TERM; sleep 600 & wait`}
	return map[string]node.Image{"kloak": kloak, "coredns": coredns, "static": static, "script": script, "curl": curl, "java": java, "shop": shop},
		errors.Join(kloakErr, corednsErr, staticErr, scriptErr, curlErr, javaErr)
}
