package main

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/util/validation"

	kloak "getkloak.io/kloak/cli"
	"getkloak.io/kloak/kube/agent"
	"getkloak.io/kloak/kube/feed"
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/audit"
)

// clusterVirtualIPRanges leave out 198.19.0.0/16, which EKS recommends for pods.
const clusterVirtualIPRanges = "198.18.0.0/16,2001:2::/48"

func agentCommand() *cli.Command {
	return &cli.Command{
		Name:  "agent",
		Usage: "keep this node's data plane in step with its pods and their Secrets",
		Flags: withEnv(append(daemonFlags(":9641", ":9640"),
			&cli.StringFlag{Name: "node-name", EnvVars: []string{"NODE_NAME"}, Usage: "the `NAME` of this node"},
			&cli.StringFlag{Name: "token-file", Value: "/var/run/kloak/token", Usage: "the `FILE` with the token that shows the controller which node asks"},
			pinDirFlag(),
			&cli.StringFlag{Name: "cgroup-path", Value: loader.DefaultCgroupPath, Usage: "the `DIRECTORY` where the node's cgroups are mounted"},
			&cli.StringFlag{Name: "nri-socket", Value: "/var/run/nri/nri.sock", Usage: "the `PATH` of the container runtime's NRI socket; empty for none"},
			&cli.StringFlag{Name: "host-root", Value: "/proc/1/root", Usage: "the `DIRECTORY` that is the node's root filesystem"},
			&cli.StringFlag{Name: "trusted-dns-servers", Usage: "comma-separated `ADDRESSES` of DNS servers to believe, beside the cluster's DNS Service"},
			&cli.StringFlag{Name: "trusted-proxies", Usage: "comma-separated HTTP `PROXIES` through which a CONNECT to an allowed host is swapped, each as HOST:PORT or a URL"},
			&cli.StringFlag{Name: "cluster-dns-file", Usage: "a resolv.conf `FILE` that the kubelet wrote, whose servers are believed too"},
			&cli.StringFlag{Name: "virtual-ip-range", Value: clusterVirtualIPRanges, Usage: "the `NETWORKS` of virtual IPs, at most one of each family"},
			&cli.StringFlag{Name: "virtual-ip-retention", Value: maps.DefaultVirtualIPRetention.String(), Usage: "the `TIME` for which a host keeps its virtual IP after no secret names it"},
			&cli.StringFlag{Name: "audit-log", Usage: "the `FILE` that gets a line of JSON for each swap, refusal and masking; - for standard output, empty for none"},
		)),
		Before: tidyFlags,
		Action: runAgent,
	}
}

func runAgent(c *cli.Context) error {
	config, err := agentConfig(c)
	if err != nil {
		return err
	}
	if err := agent.CheckAuditLog(config.AuditLog); err != nil {
		return err
	}
	// There is one agent on every node, and it allocates little: memory costs more than collecting.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
	d, err := newDaemon(c, "kloak-agent", config.NodeName)
	if err != nil {
		return err
	}
	config.Client, config.Registry, config.Log, config.Defaults = d.client, d.registry, d.log, d.defaults
	config.Controller = feed.Controller{Client: d.client, Namespace: d.namespace, Service: webhookService, TokenFile: c.String("token-file")}
	config.Namespaces = d.served
	starter := agent.NewStarter(config)
	return d.run(c.Context, starter.Ready, starter.Run)
}

func agentConfig(c *cli.Context) (agent.Config, error) {
	config := agent.Config{
		PinDir:         c.String("pin-dir"),
		CgroupPath:     c.String("cgroup-path"),
		HostRoot:       c.String("host-root"),
		NRISocket:      c.String("nri-socket"),
		ClusterDNSFile: c.String("cluster-dns-file"),
		AuditLog:       c.String("audit-log"),
		Version:        kloak.Version,
	}
	var nodeErr, socketErr, auditErr, resyncErr, retentionErr, serversErr, proxiesErr, rangesErr error
	config.NodeName, nodeErr = objectName(c, "node-name", validation.IsDNS1123Subdomain)
	if config.NRISocket != "" {
		socketErr = absolutePaths(c, "nri-socket")
	}
	if config.AuditLog != "" && config.AuditLog != audit.StandardOutput {
		auditErr = absolutePaths(c, "audit-log")
	}
	config.ResyncPeriod, resyncErr = duration(c, "resync-period", time.Second)
	config.DNS.Retention, retentionErr = duration(c, "virtual-ip-retention", 0)
	config.DNS.Trusted, serversErr = parseServers(c.String("trusted-dns-servers"))
	if config.Proxies, proxiesErr = maps.ParseProxies(c.String("trusted-proxies")); proxiesErr != nil {
		proxiesErr = fmt.Errorf("--trusted-proxies: %w", proxiesErr)
	}
	if config.DNS.VirtualIPRanges, rangesErr = maps.ParseVirtualIPRanges(c.String("virtual-ip-range")); rangesErr != nil {
		rangesErr = fmt.Errorf("--virtual-ip-range: %w", rangesErr)
	}
	return config, errors.Join(absolutePaths(c, "pin-dir", "cgroup-path", "host-root", "token-file"), nodeErr, socketErr, auditErr, resyncErr, retentionErr, serversErr, proxiesErr, rangesErr)
}

func parseServers(list string) (servers []netip.Addr, err error) {
	for text := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		server, err := netip.ParseAddr(text)
		if err != nil || server.Zone() != "" {
			return nil, fmt.Errorf("--trusted-dns-servers: %+q is not an IP address: give addresses such as 169.254.20.10, without ports, and commas between them", text)
		}
		servers = append(servers, server.Unmap())
	}
	return servers, nil
}
