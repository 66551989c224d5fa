// Package kernels runs inside the guests that scripts/test-kernels.sh boots. This file needs no
// guest, and so `make test` runs it on the machine's own kernel too.
package kernels

import (
	"testing"

	"github.com/cilium/ebpf"

	"getkloak.io/kloak/bpf"
)

func TestSupportedProgramsUseHalfTheVerifiersLimit(t *testing.T) {
	const limit = 1_000_000
	specs, err := bpf.Specs()
	if err != nil {
		t.Fatal(err)
	}
	for _, spec := range specs {
		for _, m := range spec.Maps {
			m.Pinning = ebpf.PinNone
		}
		collection, err := ebpf.NewCollection(spec)
		if err != nil {
			t.Fatal(err)
		}
		for name, program := range collection.Programs {
			info, err := program.Info()
			if err != nil {
				t.Fatal(err)
			}
			verified, _ := info.VerifiedInstructions()
			if t.Logf("%s: %d instructions verified", name, verified); verified == 0 || verified > limit/2 {
				t.Errorf("%s is not between 1 and %d", name, limit/2)
			}
		}
		collection.Close()
	}
}
