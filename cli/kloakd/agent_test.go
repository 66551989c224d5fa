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
	config, err := parseAgentFlags("--nri-socket=", "--trusted-proxies=http://proxy.corp:3128/, 10.8.0.0/24")
	got := fmt.Sprintf("%s %q %v %v %s", config.NodeName, config.NRISocket, config.DNS, config.Proxies, config.ResyncPeriod)
	if want := `node-1 "" {[169.254.20.10 fd00::a] [198.18.0.0/16 2001:2::/48] 24h0m0s} [proxy.corp:3128 10.8.0.0/24] 5m0s`; err != nil || got != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}

func TestABadAgentFlagIsNamed(t *testing.T) {
	t.Setenv("NODE_NAME", "node-1")
	for _, arg := range []string{
		"--trusted-dns-servers=10.0.0.1:53", "--trusted-dns-servers=dns.example.com", "--trusted-proxies=socks5://proxy.corp", "--trusted-proxies=*",
		"--virtual-ip-range=198.18.0.0", "--virtual-ip-retention=-1h", "--resync-period=0",
		"--resync-period=300", "--resync-period=1,5h", "--virtual-ip-retention=1d", "--node-name=$(NODE_NAME)", "--pin-dir=/run/bpf/kloak # ours",
		"--pin-dir=", "--node-name=", "--token-file=token", "--pin-dir=/sys/fs/bpf/\u200bkloak", "--host-root=“/proc/1/root”", "--nri-socket=off", "--audit-log=stdout",
	} {
		flag, _, _ := strings.Cut(arg, "=")
		if _, err := parseAgentFlags(arg); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%s gave %v", arg, err)
		}
	}
}

func TestValuesAsTheyAreTyped(t *testing.T) {
	settings := map[string]string{
		"node-name": "node-1", "pin-dir": "/run/bpf/kloak", "resync-period": "1h30m", "trusted-dns-servers": "169.254.20.10,fd00::a", "virtual-ip-range": "2001:db8::/48",
	}
	parse := func(t *testing.T, form string) string {
		var args []string
		for flag, value := range settings {
			args = append(args, "--"+flag+"="+fmt.Sprintf(form, value))
			t.Setenv(variableOf(&cli.StringFlag{Name: flag}), fmt.Sprintf(form, value))
		}
		fromFlags, flagsErr := parseAgentFlags(args...)
		fromVariables, variablesErr := parseAgentFlags()
		return fmt.Sprint(fromFlags, flagsErr, fromVariables, variablesErr)
	}
	clean := parse(t, "%s")
	if strings.Count(clean, "{node-1 ") != 2 || strings.Count(clean, " /run/bpf/kloak ") != 2 {
		t.Fatalf("the clean form gives %s", clean)
	}
	for _, form := range []string{"%s\r", "%s\r\n", "\ufeff%s", " %s\t", "\u00a0%s\u3000", `"%s"`, "'%s'\r"} {
		if got := parse(t, form); got != clean {
			t.Errorf("%+q gives %s, want %s", form, got, clean)
		}
	}
	settings["node-name"], settings["resync-period"], settings["trusted-dns-servers"] = "NODE-1", "1H 30M", "169.254.20.10\r\nFD00::A"
	if got := parse(t, "%s"); got != clean {
		t.Errorf("capitals and spaces give %s, want %s", got, clean)
	}
}
