package bpf

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/cilium/ebpf/btf"
)

// Comparing a second build would catch this only now and then.
func TestObjectsHaveNoDeclarationsThatClangOrdersByChance(t *testing.T) {
	product, _ := filepath.Glob("*.o")
	tests, _ := filepath.Glob("../test/*/*.o")
	if len(product) == 0 || len(tests) == 0 {
		t.Fatalf("objects are missing: found %v and %v", product, tests)
	}
	for _, object := range slices.Concat(product, tests) {
		spec, err := btf.LoadSpec(object)
		if err != nil {
			t.Fatal(err)
		}
		var declared []string
		for typ, err := range spec.All() {
			if err != nil {
				t.Fatal(err)
			}
			if forward, ok := typ.(*btf.Fwd); ok {
				declared = append(declared, forward.Name)
			}
		}
		if len(declared) > 1 {
			t.Errorf("%s only declares %v: define all but one, as common/reproducible.h does", object, declared)
		}
	}
}
