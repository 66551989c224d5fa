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

	kloak "getkloak.io/kloak/cli"
	"getkloak.io/kloak/kube/agent"
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/maps"
)

func agentCommand() *cli.Command {
	return &cli.Command{
		Name:  "agent",
		Usage: "keep this node's data plane in step with its pods and their Secrets",
		Flags: withEnv(append(daemonFlags(":9641", ":9640"),
			&cli.StringFlag{Name: "node-name", EnvVars: []string{"NODE_NAME"}, Usage: "serve the pods of the node of this `NAME`; empty for all pods"},
			&cli.StringFlag{Name: "pin-dir", Value: loader.DefaultPinDir, Usage: "the `DIRECTORY`, on a bpffs, of the maps, programs and links"},
			&cli.StringFlag{Name: "cgroup-path", Value: loader.DefaultCgroupPath, Usage: "the `DIRECTORY` where the node's cgroups are mounted"},
			&cli.StringFlag{Name: "nri-socket", Value: "/var/run/nri/nri.sock", Usage: "the `PATH` of the container runtime's NRI socket; empty for none"},
			&cli.StringFlag{Name: "host-root", Value: "/proc/1/root", Usage: "the `DIRECTORY` that is the node's root filesystem"},
			&cli.StringFlag{Name: "trusted-dns-servers", Usage: "comma-separated `ADDRESSES` of DNS servers to believe, beside kube-system/kube-dns"},
			&cli.StringFlag{Name: "cluster-dns-file", Usage: "a resolv.conf `FILE` that the kubelet wrote, whose servers are believed too"},
			&cli.StringFlag{Name: "virtual-ip-range", Value: "198.18.0.0/15,2001:2::/48", Usage: "the `NETWORKS` of virtual IPs, at most one of each family"},
			&cli.DurationFlag{Name: "virtual-ip-retention", Value: maps.DefaultVirtualIPRetention, Usage: "the `TIME` for which a host keeps its virtual IP after no secret names it"},
			&cli.DurationFlag{Name: "resync-period", Value: 5 * time.Minute, Usage: "the `TIME` between repairs of the maps"},
		)),
		Action: runAgent,
	}
}

func runAgent(c *cli.Context) error {
	config, err := agentConfig(c)
	if err != nil {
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
	config.Client, config.Recorder, config.Registry, config.Log, config.Defaults = d.client, d.recorder, d.registry, d.log, d.defaults
	a, err := agent.New(config)
	if err != nil {
		return err
	}
	return d.run(c.Context, a.Ready, a.Run)
}

func agentConfig(c *cli.Context) (config agent.Config, err error) {
	config = agent.Config{
		NodeName:       c.String("node-name"),
		PinDir:         c.String("pin-dir"),
		CgroupPath:     c.String("cgroup-path"),
		HostRoot:       c.String("host-root"),
		NRISocket:      c.String("nri-socket"),
		ClusterDNSFile: c.String("cluster-dns-file"),
		DNS:            maps.DNSConfig{Retention: c.Duration("virtual-ip-retention")},
		ResyncPeriod:   c.Duration("resync-period"),
		Version:        kloak.Version,
	}
	if config.ResyncPeriod < time.Second {
		return config, errors.New("--resync-period must be at least 1s")
	}
	if config.DNS.Retention < 0 {
		return config, errors.New("--virtual-ip-retention must not be negative")
	}
	if config.DNS.VirtualIPRanges, err = maps.ParseVirtualIPRanges(c.String("virtual-ip-range")); err != nil {
		return config, fmt.Errorf("--virtual-ip-range: %w", err)
	}
	for _, text := range strings.Fields(strings.ReplaceAll(c.String("trusted-dns-servers"), ",", " ")) {
		server, err := netip.ParseAddr(text)
		if err != nil || server.Zone() != "" {
			return config, fmt.Errorf("--trusted-dns-servers: %q is not an IP address: give addresses such as 169.254.20.10, without ports", text)
		}
		config.DNS.Trusted = append(config.DNS.Trusted, server.Unmap())
	}
	return config, nil
}
