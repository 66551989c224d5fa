package model

import (
	"slices"
	"strings"
	"testing"
)

// The kernel learns from a connection's first requests, and passes later ones that are like them
// with less work. Here it has learned, and then meets one that is only nearly alike.
func TestRequestThatBreaksAHabitIsJudgedByItself(t *testing.T) {
	key := &secret{"key", "0123456789abcdefghil", "KLOQKjkqvwxyzBCDEFGH", host, "", []string{"auth"}}
	note := &secret{"note", "lihgfedcba9876543210", "HGFEDCBzyxwvqkjKQOLK", host, "", []string{"header:X-Note"}}
	k := newKernel(t)
	k.bind(t, []*secret{key, note})

	// A placeholder that is written in capitals must be swapped, and any other must not.
	sent := strings.NewReplacer("$KEY", key.placeholder, "$key", key.placeholder, "$NOTE", note.placeholder)
	read := strings.NewReplacer("$KEY", key.value, "$key", key.placeholder, "$NOTE", note.value)
	const (
		start = "GET /v1 HTTP/1.1\r\nHost: " + host + "\r\n"
		post  = "POST /v1 HTTP/1.1\r\nHost: " + host + "\r\n"
		usual = start + "X-Api-Key: $KEY\r\n\r\n"
		noted = start + "X-Note: a $NOTE\r\n\r\n"
	)
	for name, odd := range map[string][]string{
		"another header, as long":       {start + "X-Api-Kez: $key\r\n\r\n"},
		"another host, as long":         {"GET /v1 HTTP/1.1\r\nHost: " + host[:len(host)-1] + "x\r\nX-Api-Key: $key\r\n\r\n"},
		"a longer path":                 {"GET /v1/a HTTP/1.1\r\nHost: " + host + "\r\nX-Api-Key: $KEY\r\n\r\n"},
		"a placeholder in the path":     {"GET /$key HTTP/1.1\r\nHost: " + host + "\r\nX-Api-Key: $KEY\r\n\r\n"},
		"more headers after":            {start + "X-Api-Key: $KEY\r\nAccept: application/json, text/plain\r\n\r\n"},
		"more in the line":              {start + "X-Api-Key: $KEY; Content-Length: 9\r\n\r\n"},
		"the line twice":                {start + "X-Api-Key: $KEY\r\nX-Api-Key: $KEY\r\n\r\n"},
		"the request as a body":         {post + "Content-Length: 77\r\nX-Api-Key: $KEY\r\n\r\n" + start + "X-Api-Key: $key\r\n\r\n"},
		"the line as a trailer":         {post + "Transfer-Encoding: chunked\r\n\r\n0\r\nX-Api-Key: $key\r\n\r\n"},
		"the line of an earlier habit":  {noted, noted, noted, noted, start + "X-Api-Key: $KEY;\r\n\r\n", start + "X-Api-Key: $KEY;\r\n\r\n", start + "X-Note: a $key\r\n\r\n"},
		"a body that outlasts the look": {post + "Content-Length: 600\r\nX-Api-Key: $KEY\r\n\r\n" + strings.Repeat("\x17", 580) + "$key"},
	} {
		t.Run(name, func(t *testing.T) {
			requests := slices.Concat(slices.Repeat([]string{usual}, 5), odd, []string{usual, usual})
			var parts [][]byte
			for _, request := range requests {
				parts = append(parts, []byte(sent.Replace(request)))
			}
			for seed := range uint64(30) {
				d := newDice(seed)
				s := d.session(t, host)
				d.writeRequests(t, s, parts)
				l := k.dial(t, d, host, 443)
				l.byRecord = true
				if got, want := string(l.carry(s)), read.Replace(strings.Join(requests, "")); got != want {
					t.Fatalf("seed %d: the server's text differs %s; %s", seed, difference(got, want), l)
				}
			}
		})
	}
}
