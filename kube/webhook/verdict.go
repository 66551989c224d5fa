package webhook

// verdict is a webhook's answer for an object that it admits.
type verdict struct {
	patch    []operation
	warnings []string
}

// operation is one step of a JSON patch (RFC 6902). The webhook patches single fields, so that
// those of a newer Kubernetes, which it cannot decode, are left alone.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func (v *verdict) set(path string, value any) {
	v.patch = append(v.patch, operation{"add", path, value})
}

// The ends of a list, in a JSON pointer.
const first, last = "0", "-"

// insert adds an item to a list of the given length. An empty list may be absent.
func (v *verdict) insert(list string, length int, end string, item any) {
	if length == 0 {
		v.set(list, []any{item})
	} else {
		v.set(list+"/"+end, item)
	}
}
