package maps

import (
	"net/netip"
	"strconv"
	"strings"

	"getkloak.io/kloak/maps/secrets"
)

// Secret is one value, with its placeholder and policy.
//
// When its placeholder changes, a pod that is bound to it keeps the earlier one too, under the
// present policy. That carries the present value if it can, and else the last that it could.
type Secret struct {
	// Name is namespace/name/key, or a variable's name, and is unique in a Desired. See PartName.
	Name string
	// Placeholder is as the workload holds it. With none, and no Value, pods keep what they have.
	Placeholder string
	Value       secrets.Value
	Policy      secrets.Policy
	// Context stands for the public text that the placeholder lies in, if any, such as the rest of
	// a URL or a JWT. An earlier placeholder carries no value from another context.
	Context string
}

// PartName names the credentials of one text, counted from 0. A pod keeps the earlier placeholders
// of all of them while it is bound to any.
func PartName(name string, part int) string {
	if part == 0 {
		return name
	}
	return name + "#" + strconv.Itoa(part+1)
}

// TextName undoes PartName.
func TextName(partName string) string {
	name, _, _ := strings.Cut(partName, "#")
	return name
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
	// Earlier are former states of those, which the pod may have read before it was bound. One
	// Sync with them is enough.
	Earlier []Secret
}

// Desired is everything that the kernel should know. A secret that no pod names stays out of it.
type Desired struct {
	Pods    []Pod
	Secrets []Secret
	DNS     DNSConfig
	Proxies []Proxy
}
