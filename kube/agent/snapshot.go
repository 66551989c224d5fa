package agent

import (
	"context"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"getkloak.io/kloak/kube/annotations"
	"getkloak.io/kloak/maps"
)

// snapshot is all that the desired state depends on.
type snapshot struct {
	pods     []*corev1.Pod                           // those that are served
	secrets  map[types.NamespacedName]*corev1.Secret // Secrets and shadows; absent if there is none
	networks map[types.UID]maps.Network              // absent for a pod without a sandbox
	offered  offers
	dns      maps.DNSConfig
	proxies  []maps.Proxy
	defaults annotations.Defaults
}

// takeSnapshot also forgets the Secrets that no pod needs.
func (a *Agent) takeSnapshot(ctx context.Context) (s snapshot, complete bool) {
	c := a.cluster
	up := c.pods.SyncedAt()
	complete = !up.IsZero() && c.namespaces.Synced()
	s = snapshot{
		pods: c.servedPods(), dns: a.config.DNS, proxies: a.config.Proxies, defaults: a.config.Defaults,
		secrets: map[types.NamespacedName]*corev1.Secret{}, networks: map[types.UID]maps.Network{},
	}
	names := sets.New[types.NamespacedName]()
	for _, pod := range s.pods {
		for _, p := range pairsOf(pod) {
			names.Insert(p.secret, p.shadow)
		}
	}
	c.secrets.Keep(names)
	for name := range names {
		secret, known := c.secrets.Get(name)
		s.secrets[name], complete = secret, complete && known
	}

	var resolvConf []byte
	if path := a.config.ClusterDNSFile; path != "" {
		var err error
		if resolvConf, err = os.ReadFile(path); err != nil {
			a.log.Warn("the kubelet's cluster DNS is not trusted: check --cluster-dns-file", "error", err)
		}
	}
	kubelets := nameservers(string(resolvConf))
	services, endpoints, settled := c.dns.follow(ctx, kubelets, up)
	s.dns.Trusted = trustedServers(slices.Concat(s.dns.Trusted, kubelets), services, endpoints, c.pods.List())
	return s, complete && settled
}

// binds reports whether a snapshot, which may be nil, has a pod with the latest of all its Secrets.
func (s *snapshot) binds(pod *corev1.Pod, id maps.PodID, latest func(types.NamespacedName) (*corev1.Secret, bool)) bool {
	if s == nil || s.networks[pod.UID].ID != id {
		return false
	}
	isStale := func(name types.NamespacedName) bool {
		secret, _ := latest(name)
		return secret == nil || secret != s.secrets[name]
	}
	pairs := pairsOf(pod)
	return slices.ContainsFunc(s.pods, func(had *corev1.Pod) bool { return had.UID == pod.UID && slices.Equal(pairsOf(had), pairs) }) &&
		!slices.ContainsFunc(pairs, func(p pair) bool { return isStale(p.secret) || isStale(p.shadow) })
}
