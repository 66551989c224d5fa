package hooks

import (
	"slices"

	"getkloak.io/kloak/bpf"
)

// A panic names its source file, and the path of a crate's source has the crate's version in it.
const rustlsSource = "/rustls-0."

func findRustls(f *image) *Stack {
	if !f.has(rustlsSource) {
		return nil
	}
	stack := &Stack{Name: "rustls"}
	unwrap := f.find("called `Result::unwrap()` on an `Err` value")
	tls13 := stack.add(f, bpf.KeysHookKindHOOK_RUSTLS_TLS13, "tls13::encrypter", f.rustlsCrypters("tls13.rs", unwrap)...)
	tls12 := stack.add(f, bpf.KeysHookKindHOOK_RUSTLS_TLS12, "tls12::encrypter", f.rustlsCrypters("tls12.rs", unwrap)...)
	if !tls13 && !tls12 {
		stack.Note = "it is older than 0.22, or uses a provider other than ring and aws-lc-rs"
		return stack
	}
	return stack.noteVersions(tls13, tls12)
}

// rustlsCrypters finds the functions of a provider's source file that unwrap a Result. Those that
// take a key do, and those that run for each record do not. They are called through a vtable, so
// the optimiser leaves their arguments alone.
func (f *image) rustlsCrypters(source string, unwrap []uint64) (starts []uint64) {
	var ends []uint64
	for _, provider := range []string{"ring", "aws_lc_rs"} {
		path := "/src/crypto/" + provider + "/" + source
		for _, address := range f.find(path) {
			ends = append(ends, address+uint64(len(path)))
		}
	}
	for _, place := range f.references(f.rustLocations(ends)) {
		start, ok := f.functionAround(place)
		if !ok {
			continue
		}
		body := f.body(start)
		if body.data == nil {
			body = region{address: start, data: slice(f.code(start), 0, place-start)}
		}
		if f.referencesIn(body, unwrap) != nil {
			starts = append(starts, start)
		}
	}
	return starts
}

// rustLocations finds each core::panic::Location whose file name ends at one of the addresses. A
// Location starts with the name's address and length, which may count a final zero.
func (f *image) rustLocations(ends []uint64) (locations []uint64) {
	const pathMax = 1024
	if len(ends) == 0 {
		return nil
	}
	low, high := slices.Min(ends)-pathMax, slices.Max(ends)
	for place, name := range f.pointers() {
		if name-low > high-low {
			continue
		}
		if end := name + f.word(place+8); slices.Contains(ends, end) || slices.Contains(ends, end-1) {
			if locations = append(locations, place); len(locations) == referencesMax {
				break
			}
		}
	}
	return locations
}
