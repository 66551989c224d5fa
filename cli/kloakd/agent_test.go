package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/kube/agent"
)

func parseAgentFlags(args ...string) (config agent.Config, err error) {
	command := agentCommand()
	command.Action = func(c *cli.Context) (err error) {
		config, err = agentConfig(c)
		return err
	}
	err = (&cli.App{Commands: []*cli.Command{command}}).Run(append([]string{"kloakd", "agent"}, args...))
	return config, err
}

func TestAgentFlagsAndVariables(t *testing.T) {
	t.Setenv("NODE_NAME", "node-1")
	t.Setenv("KLOAK_TRUSTED_DNS_SERVERS", "169.254.20.10, fd00::a,")
	config, err := parseAgentFlags("--nri-socket=")
	got := fmt.Sprintf("%s %q %v %s", config.NodeName, config.NRISocket, config.DNS, config.ResyncPeriod)
	if want := `node-1 "" {[169.254.20.10 fd00::a] [198.18.0.0/15 2001:2::/48] 24h0m0s} 5m0s`; err != nil || got != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}

func TestABadAgentFlagIsNamed(t *testing.T) {
	for _, arg := range []string{
		"--trusted-dns-servers=10.0.0.1:53", "--trusted-dns-servers=dns.example.com",
		"--virtual-ip-range=198.18.0.0", "--virtual-ip-retention=-1h", "--resync-period=0",
	} {
		flag, _, _ := strings.Cut(arg, "=")
		if _, err := parseAgentFlags(arg); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%s gave %v", arg, err)
		}
	}
}
