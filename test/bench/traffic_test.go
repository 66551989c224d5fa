//go:build bench

package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

const (
	allowRule = "GET,POST,PUT /v1/**"

	// A response is a list of 1 to itemsMax items, and so of 200 bytes to 8 KiB.
	itemsMax = 41
	item     = `{"id":"ch_$request_id","object":"charge","amount":1099,"currency":"usd","status":"succeeded",` +
		`"created":1767225600,"description":"Invoice 0042-7731","paid":true,"x":null}`
)

// requests writes the file that a client takes its requests from. Every route gets the same ones.
func (w work) requests(t *testing.T, host, credential string) string {
	t.Helper()
	dice := rand.New(rand.NewPCG(1, 2))
	all := make([]string, max(w.varied, 1))
	for i := range all {
		all[i] = w.request(dice, host, credential)
	}
	file, err := os.CreateTemp(testnet.Dir, "requests")
	testnet.Must(t, err)
	t.Cleanup(func() { _ = os.Remove(file.Name()) })
	_, err = file.WriteString(strings.Join(all, "\x00"))
	testnet.Must(t, err)
	testnet.Must(t, file.Close())
	return file.Name()
}

// request varies as an SDK's do: in path, length, trace and idempotency headers, and JSON body.
func (w work) request(dice *rand.Rand, host, credential string) string {
	text := func(alphabet string, length int) string {
		letters := make([]byte, length)
		for i := range letters {
			letters[i] = alphabet[dice.IntN(len(alphabet))]
		}
		return string(letters)
	}
	hex := func(length int) string { return text("0123456789abcdef", length) }

	// Each doubling of a response's size is as likely as another.
	query := fmt.Sprint("?limit=", math.Round(math.Pow(itemsMax, dice.Float64())))
	start, body, length := "GET /v1/charges/ch_"+hex(24)+"/refunds"+query, "", 0
	switch {
	case w.method != "":
		start = w.method + " " + w.path
		if w.kind == "upload" {
			length = w.size
		}
	case dice.IntN(3) > 0:
		start = []string{"POST /v1/charges", "POST /v1/customers/cus_" + hex(14), "POST /v1/threads/" + hex(32) + "/messages"}[dice.IntN(3)] + query
		body = fmt.Sprintf(`{"amount":%d,"currency":"usd","description":%q}`, dice.IntN(100000), text("etaoin shrdlu", 40+dice.IntN(800)))
		length = len(body)
	}

	headers := fmt.Sprintf("Host: %s:%d\r\n", host, port) +
		"User-Agent: Example/v1 GoBindings/76.25.0\r\n" +
		"Accept: application/json\r\n" +
		"Accept-Encoding: gzip, deflate\r\n" +
		"Authorization: Bearer " + credential + "\r\n" +
		"Traceparent: 00-" + hex(32) + "-" + hex(16) + "-01\r\n" +
		"X-Api-Version: 2024-06-20\r\n" +
		"X-Client-Info: lang=go,os=linux,arch=amd64,runtime=go1.26.8,publisher=example\r\n"
	if length > 0 {
		headers += fmt.Sprintf("Content-Type: application/json\r\nContent-Length: %d\r\nIdempotency-Key: %s\r\n", length, hex(32))
	}
	return start + " HTTP/1.1\r\n" + headers + "\r\n" + body
}

// Lists gives the body for each limit, in terms of nginx's variable $item.
func (*server) Lists() map[int]string {
	lists := map[int]string{}
	for count := 1; count <= itemsMax; count++ {
		lists[count] = "[" + strings.Repeat("${item},", count-1) + "${item}]"
	}
	return lists
}

// Item is for the templates.
func (*server) Item() string { return item }
