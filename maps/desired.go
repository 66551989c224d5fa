package maps

import (
	"net/netip"
	"strconv"
)

// Secret is one value, with its placeholder and policy.
type Secret struct {
	Name        string // namespace/name/key, or a variable's name; unique in a Desired
	Placeholder string // as the workload holds it
	Value       Value
	Policy      Policy
}

// PodID is the cookie of a pod's network namespace, which the kernel never reuses.
type PodID uint64

// String gives the cookie in decimal.
func (id PodID) String() string { return strconv.FormatUint(uint64(id), 10) }

// Network is how a pod is joined to the node.
type Network struct {
	ID   PodID `json:"id"`
	Veth int   `json:"veth"` // index of the node's end
	// OtherVeths are for a pod that has default routes through several.
	OtherVeths []int        `json:"otherVeths,omitempty"`
	Addresses  []netip.Addr `json:"addresses"`
}

// Veths gives the node's end of each of the pod's veths.
func (n Network) Veths() []int {
	if n.Veth == 0 {
		return nil
	}
	return append([]int{n.Veth}, n.OtherVeths...)
}

// Pod is a network namespace and the secrets that are bound to it.
type Pod struct {
	Network
	Name, UID   string
	NoVirtualIP bool     // answers are learned but not rewritten
	Secrets     []string // by Secret.Name
}

// Desired is everything that the kernel should know. A secret that no pod names stays out of it.
type Desired struct {
	Pods    []Pod
	Secrets []Secret
	DNS     DNSConfig
}
