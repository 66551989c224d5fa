package agent

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

const dnsService = "kube-dns"

// trustedServers gives the DNS servers whose answers are believed: those that the operator lists,
// kube-dns, and the ones in the agent's own resolv.conf, which the kubelet wrote. kube-dns's
// endpoints count because a CNI that balances at the socket sends queries straight to them.
func trustedServers(listed []netip.Addr, service *corev1.Service, endpoints []*discoveryv1.EndpointSlice, resolvConf string) []netip.Addr {
	var texts []string
	if service != nil {
		texts = append(texts, service.Spec.ClusterIPs...)
	}
	for _, slice := range endpoints {
		// Also those that are not ready: a server that is shutting down still answers.
		for _, endpoint := range slice.Endpoints {
			texts = append(texts, endpoint.Addresses...)
		}
	}
	for line := range strings.Lines(resolvConf) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == "nameserver" {
			texts = append(texts, fields[1])
		}
	}

	servers := slices.Clone(listed)
	for _, text := range texts {
		// What is not an address is "None", or the name in a slice of type FQDN.
		if server, err := netip.ParseAddr(text); err == nil {
			servers = append(servers, server.Unmap().WithZone(""))
		}
	}
	slices.SortFunc(servers, netip.Addr.Compare)
	return slices.Compact(servers)
}
