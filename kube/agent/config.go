package agent

import (
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/kubernetes"

	"getkloak.io/kloak/kube/agent/host"
	"getkloak.io/kloak/kube/annotations"
	"getkloak.io/kloak/kube/feed"
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/maps"
)

// Config is the agent's flags and surroundings.
type Config struct {
	NodeName       string
	Namespaces     []string // those that are served; none means all
	Controller     feed.Controller
	PinDir         string
	CgroupPath     string
	HostRoot       string
	NRISocket      string // empty for no NRI
	ClusterDNSFile string // a resolv.conf that the kubelet wrote; may be empty
	DNS            maps.DNSConfig
	Proxies        []maps.Proxy
	ResyncPeriod   time.Duration
	Defaults       annotations.Defaults
	Version        string
	AuditLog       string // a file, "-" for standard output, or empty for no record

	Client   kubernetes.Interface
	Registry prometheus.Registerer
	Log      *slog.Logger
}

// New checks the configuration against the node, and mounts a bpffs if that has none. After a
// failure it may be called again.
func New(config Config) (*Agent, error) {
	cgroups, err := loader.CgroupRoot(config.CgroupPath)
	if err != nil {
		return nil, err
	}
	if err := loader.Check(); err != nil {
		return nil, err
	}
	node := &host.Host{Root: config.HostRoot, Cgroups: cgroups}
	if err := node.InNetwork(func() error { return maps.CheckVirtualIPRoutes(config.DNS.VirtualIPRanges) }); err != nil {
		return nil, err
	}
	if err := node.ProvideBPFFS(config.PinDir); err != nil {
		return nil, err
	}
	return newAgent(config, node), nil
}
