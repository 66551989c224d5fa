package annotations

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// NetRaw lets a pod capture its packets before Kloak has scrubbed a value out of them.
const NetRaw = corev1.Capability("NET_RAW")

// Capabilities returns a copy of what a container adds and drops.
func (c Container) Capabilities() corev1.Capabilities {
	if c.SecurityContext == nil || c.SecurityContext.Capabilities == nil {
		return corev1.Capabilities{}
	}
	return *c.SecurityContext.Capabilities.DeepCopy()
}

// WithoutNetRaw returns the container's capabilities as they must be in an enabled pod. It says
// whether that is a change, and whether the container had asked for NET_RAW by name.
func (c Container) WithoutNetRaw() (capabilities corev1.Capabilities, changed, asked bool) {
	capabilities = c.Capabilities()
	asked = slices.ContainsFunc(capabilities.Add, is(NetRaw))
	capabilities.Add = slices.DeleteFunc(capabilities.Add, is(NetRaw))

	// Only the exact spellings are sure to be dropped by every runtime.
	dropsAll := slices.Contains(capabilities.Drop, "ALL") && !slices.ContainsFunc(capabilities.Add, is("ALL"))
	if dropsAll || slices.Contains(capabilities.Drop, NetRaw) {
		return capabilities, asked, asked
	}
	capabilities.Drop = append(capabilities.Drop, NetRaw)
	return capabilities, true, asked
}

// Warning says whether a container has a privilege, other than NET_RAW, that defeats Kloak.
func (c Container) Warning() (Warning, bool) {
	var has string
	switch added := c.Capabilities().Add; {
	case c.SecurityContext != nil && c.SecurityContext.Privileged != nil && *c.SecurityContext.Privileged:
		has = "is privileged"
	case slices.ContainsFunc(added, is("ALL")):
		has = "has every capability"
	case slices.ContainsFunc(added, is("NET_ADMIN")):
		has = "has NET_ADMIN"
	case slices.ContainsFunc(added, is("SYS_ADMIN")):
		has = "has SYS_ADMIN"
	default:
		return Warning{}, false
	}
	return Warning{"Privileged", fmt.Sprintf("container %s %s, so code in it could read the real values: take that away", c.Name, has)}, true
}

// NetRawRemoved is the warning for a pod that asked for NET_RAW.
var NetRawRemoved = Warning{"NetRawRemoved",
	"NET_RAW was asked for and removed, since a packet capture could show the real values: use it in a pod that is not enabled"}

// is matches the spellings of a capability that some runtime would grant.
func is(name corev1.Capability) func(corev1.Capability) bool {
	return func(written corev1.Capability) bool {
		return strings.TrimPrefix(strings.ToUpper(string(written)), "CAP_") == string(name)
	}
}
