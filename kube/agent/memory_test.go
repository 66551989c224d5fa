package agent

import (
	"slices"
	"testing"
)

func TestOnlyPagesThatCanBeReadAgainAreShed(t *testing.T) {
	const smaps = `1000-2000 r-xp 00000000 00:40 44   /kloakd
Rss:           4 kB
Anonymous:     0 kB
2000-3000 r--p 00001000 00:40 44   /kloakd
Anonymous:     4 kB
3000-4000 rw-p 00002000 00:40 44   /kloakd
Anonymous:     0 kB
4000-5000 r--s 00000000 00:13 9    anon_inode:bpf-map
Anonymous:     0 kB
5000-6000 ---p 00000000 00:00 0
Anonymous:     0 kB
`
	if got := cleanFileMappings(smaps, "/kloakd"); !slices.Equal(got, []mapping{{0x1000, 0x2000}}) {
		t.Errorf("got %x", got)
	}
}
