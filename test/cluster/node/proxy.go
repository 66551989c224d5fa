package node

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"getkloak.io/kloak/kube/agent/mirror"
	"getkloak.io/kloak/test/cluster/controlplane"
	"getkloak.io/kloak/test/cluster/machine"
)

// startProxy leads each port of each Service to one of its ready endpoints.
func startProxy(ctx context.Context, client kubernetes.Interface) error {
	// This setting belongs to the machine's own network namespace.
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0); err != nil {
		return err
	}
	if err := ip("route add %s dev lo src %s", controlplane.ServiceRange, machine.Address); err != nil {
		return err
	}
	changed := make(chan struct{}, 1)
	services := mirror.Start(ctx, client.CoreV1().RESTClient(), mirror.Options[*corev1.Service]{
		Resource: "services",
		Changed:  func(_, _ *corev1.Service) { signal(changed) },
	})
	slices := mirror.Start(ctx, client.DiscoveryV1().RESTClient(), mirror.Options[*discoveryv1.EndpointSlice]{
		Resource: "endpointslices",
		Changed:  func(_, _ *discoveryv1.EndpointSlice) { signal(changed) },
	})
	go func() {
		for range changed {
			var rules []string
			for _, slice := range slices.List() {
				if service := services.Get(slice.Namespace, slice.Labels[discoveryv1.LabelServiceName]); service != nil {
					rules = append(rules, translations(service, slice)...)
				}
			}
			if err := tool(fmt.Sprintf(ruleset, strings.Join(rules, "\n")), "nft", "-f", "-"); err != nil {
				log.Panic(err)
			}
		}
	}()
	return nil
}

const ruleset = `table ip services
delete table ip services
table ip services {
	chain services {
		%s
	}
	chain prerouting { type nat hook prerouting priority -100; jump services; }
	chain output { type nat hook output priority -100; jump services; }
}
`

func translations(service *corev1.Service, slice *discoveryv1.EndpointSlice) (rules []string) {
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		return nil
	}
	for _, port := range service.Spec.Ports {
		for _, target := range slice.Ports {
			for _, endpoint := range slice.Endpoints {
				if ptr.Deref(target.Name, "") == port.Name && ptr.Deref(endpoint.Conditions.Ready, true) {
					rules = append(rules, fmt.Sprintf("ip daddr %s %s dport %d dnat to %s:%d",
						service.Spec.ClusterIP, strings.ToLower(string(port.Protocol)), port.Port, endpoint.Addresses[0], *target.Port))
				}
			}
		}
	}
	return rules
}

func ip(format string, args ...any) error {
	return tool(fmt.Sprintf(format+"\n", args...), "ip", "-batch", "-")
}

func tool(input, name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s%s", name, err, input, output)
	}
	return nil
}
