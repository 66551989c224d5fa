//go:build cluster

package control

import (
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"getkloak.io/kloak/kube/annotations"
)

var update = flag.Bool("update", false, "rewrite the rendered manifest")

const (
	manifestPath = "../../../kube/kloak.yaml"
	manifestHead = `# Kloak for clusters without Helm. This is kube/chart with its default values: change the chart, then run
#   scripts/test-cluster.sh ./test/cluster/control -run TestManifest -update
apiVersion: v1
kind: Namespace
metadata:
  name: kloak-system
  labels:
    pod-security.kubernetes.io/enforce: privileged
`
)

func render(args ...string) (string, error) {
	return cluster.Run("", "helm", append([]string{"template", "kloak", chart, "-n", system, "--kube-version=1.34.0"}, args...)...)
}

func TestManifestIsCurrent(t *testing.T) {
	rendered, err := render("--no-hooks")
	check(t, err)
	want := manifestHead + regexp.MustCompile(`(?m)^(# Source: .*)?\n`).ReplaceAllString(rendered, "")
	if *update {
		check(t, os.WriteFile(manifestPath, []byte(want), 0o644))
	}
	if readFile(t, manifestPath) != want {
		t.Errorf("kube/kloak.yaml is out of date: its first lines say how to renew it")
	}
	_, err = cluster.Run("", "kubectl", "apply", "--dry-run=server", "--server-side", "--force-conflicts", "-f", manifestPath)
	check(t, err)
	wantText(t, rendered, "matches('"+annotations.KeyPattern+"')")
}

func TestEveryOptionRenders(t *testing.T) {
	rendered, err := render("-f", "testdata/every-option.yaml")
	check(t, err)
	for _, want := range []string{
		`image: "example.test/kloak@sha256:`, "- --nri-socket=\n", "--trusted-dns-servers=169.254.20.10,fd00::a", "--default-hosts=*",
		"--trusted-proxies=http://squid.egress.svc.cluster.local:3128/,10.8.0.0/24:8080,[fd00::7]:3128",
		"mountPath: /run/bpf}", "{type: super_t}", "kind: PodMonitor", "release: prometheus", "alert: KloakAgentDown", `"title": "Kloak"`,
	} {
		wantText(t, rendered, want)
	}
	for _, unwanted := range []string{"KloakNRIDisconnected", "PodDisruptionBudget", "name: nri"} {
		if strings.Contains(rendered, unwanted) {
			t.Errorf("%s is rendered", unwanted)
		}
	}

	// The API server judges all but the Prometheus Operator's kinds, which it does not know.
	var builtIn []string
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		check(t, yaml.UnmarshalStrict([]byte(document), new(any)))
		if !strings.Contains(document, "apiVersion: monitoring.coreos.com") {
			builtIn = append(builtIn, document)
		}
	}
	_, err = cluster.Run(strings.Join(builtIn, "\n---\n"), "kubectl", "apply", "--dry-run=server", "--server-side", "--force-conflicts", "-f", "-")
	check(t, err)
}

func TestSchemaRefusesSlips(t *testing.T) {
	for _, setting := range []string{"controller.replica=3", "controller.replicas=0", "resyncPeriod=5", "agent.pinDir=kloak", "agent.trustedDNSServers={dns.example}", "agent.trustedProxies={http://me:pass@proxy:3128}", "agent.trustedProxies={squid:3128}", "agent.trustedProxies={http://squid.egress.svc}", "log.level=trace"} {
		if _, err := render("--set", setting); err == nil || !strings.Contains(err.Error(), "schema") {
			t.Errorf("%s: got %v", setting, err)
		}
	}
}

func TestRolesGiveNoMore(t *testing.T) {
	for account, requests := range map[string][]string{
		"kloak-agent": {"create secrets", "update secrets", "patch pods", "create pods", "get nodes --subresource=proxy", "list configmaps", "list services"},
		"kloak-controller": {
			"create pods", "delete pods", "patch daemonsets -n " + system, "update leases/kube-scheduler -n kube-system",
			"update mutatingwebhookconfigurations/another", "create mutatingwebhookconfigurations",
			"create configmaps", "list configmaps", "patch configmaps/coredns -n kube-system",
		},
	} {
		for _, request := range requests {
			args := append([]string{"auth", "can-i", "--as=system:serviceaccount:" + system + ":" + account}, strings.Fields(request)...)
			if output, _ := cluster.Run("", "kubectl", args...); !regexp.MustCompile(`(?m)^no$`).MatchString(output) {
				t.Errorf("may %s %s? %s", account, request, output)
			}
		}
	}
}

func TestUpgradeKeepsTheCertificate(t *testing.T) {
	withoutControllers(t, func() {
		s := space{t, system}
		state := func() string {
			return s.kubectl("get", "mutatingwebhookconfiguration/kloak", "validatingwebhookconfiguration/kloak", "secret/kloak-webhook",
				"-o", `jsonpath={.items[*].webhooks[*].clientConfig.caBundle} {.items[*].data}`)
		}
		before := state()
		wantText(t, before, "newest.pem")
		_, err := cluster.Run("", "helm", "upgrade", "kloak", chart, "-n", system, "--reuse-values", "--set", "controller.webhookTimeoutSeconds=20")
		check(t, err)
		if state() != before {
			t.Error("the upgrade changed the certificates or the bundles")
		}
	})
}
