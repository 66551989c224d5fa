package hooks

import (
	"bytes"

	"getkloak.io/kloak/bpf"
)

// The constructors of crypto/tls's AEADs. Forks of the package, such as uTLS, keep their names.
var goConstructors = map[string]bpf.KeysHookKind{
	"aeadAESGCM":           bpf.KeysHookKindHOOK_GO_AES_GCM,
	"aeadAESGCMTLS13":      bpf.KeysHookKindHOOK_GO_AES_GCM,
	"aeadChaCha20Poly1305": bpf.KeysHookKindHOOK_GO_CHACHA20,
}

func findGo(f *image) *Stack {
	if len(f.sections) > 0 && f.section(".go.buildinfo") == nil && f.section(".note.go.buildid") == nil {
		return nil
	}
	stack := &Stack{Name: "Go crypto/tls"}
	if t, ok := f.goTable(); ok {
		for i := range t.count {
			name := t.name(i)
			dot := bytes.LastIndexByte(name, '.')
			if kind, ok := goConstructors[string(name[dot+1:])]; ok && bytes.HasSuffix(name[:dot+1], []byte("tls.")) {
				stack.add(f, kind, string(name), t.text+t.entry(i))
			}
		}
	}
	if len(stack.Hooks) > 0 {
		return stack
	}
	if !f.has("tls: handshake message of length") {
		return nil
	}
	stack.Note = "its functions have no names in the function table; build it without obfuscation"
	return stack
}
