//go:build compat

package compat

import (
	"crypto/tls"

	"getkloak.io/kloak/loader/javaagent"
	"getkloak.io/kloak/test/compat/capture"
	"getkloak.io/kloak/test/testnet"
)

// client is a row of docs/compatibility.md. In its command, $URL is the server's URL, $ADDRESS its
// host and port, and $AUTH the value for the Authorization header.
type client struct {
	name    string
	stack   string // as hooks.Inspect names it
	http    []int  // the versions that it is run with
	command string
	lacks   []capture.Suite // those that the client itself does not offer
}

var (
	http1 = []int{1}
	http2 = []int{2}
	both  = []int{1, 2}

	chaCha20        = []capture.Suite{{TLS: tls.VersionTLS12, Cipher: testnet.ChaCha20}, {TLS: tls.VersionTLS13, Cipher: testnet.ChaCha20}}
	chaCha20InTLS12 = chaCha20[:1]
	tls13           = []capture.Suite{{TLS: tls.VersionTLS13, Cipher: testnet.AES128}, {TLS: tls.VersionTLS13, Cipher: testnet.AES256}, chaCha20[1]}
)

// request starts a command for a client that sends its input.
const request = `printf 'GET / HTTP/1.1\r\nHost: %s\r\nAuthorization: %s\r\nConnection: close\r\n\r\n' "${ADDRESS%:*}" "$AUTH" | `

func clients() []client {
	const (
		goTLS    = "Go crypto/tls"
		openSSL  = "OpenSSL"
		openSSL1 = "OpenSSL 1.1"
		boring   = "BoringSSL or AWS-LC"
		args     = ` "$URL" "$AUTH"`
		curl     = ` -fsS --cacert "$SSL_CERT_FILE" -H "Authorization: $AUTH" "$URL"`
	)
	fetch := " " + script("fetch.mjs") + args
	call := " " + script("call.py") + ` "$ADDRESS" "$AUTH"`
	musl := "LD_LIBRARY_PATH=" + tool("musl") + " LD_PRELOAD=ld-linux-x86-64.so.2 "
	java := javaagent.Variable + "=" + javaagent.Options("", agentJar) + " "
	javaClient := " -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -cp " + tool("bin") + " Client" + args

	return []client{
		{"Go", goTLS, both, tool("bin/go-plain") + args, nil},
		{"Go, stripped", goTLS, both, tool("bin/go-stripped") + args, nil},
		{"Go, cgo", goTLS, both, tool("bin/go-cgo") + args, nil},
		{"Go, PIE", goTLS, both, tool("bin/go-pie") + args, nil},
		{"Go, stripped cgo PIE", goTLS, both, tool("bin/go-all") + args, nil},
		{"Go, FIPS mode", goTLS, both, "GODEBUG=fips140=on " + tool("bin/go-stripped") + args, chaCha20},
		{"Go 1.8", goTLS, both, tool("bin/go-1.8") + args, tls13},
		{"Go 1.16", goTLS, both, tool("bin/go-1.16") + args, nil},
		{"Go 1.19", goTLS, both, tool("bin/go-1.19") + args, nil},
		{"Go 1.27, BoringCrypto", goTLS, both, tool("bin/go-boring") + args, nil},

		{"curl, OpenSSL 1.1.1", openSSL1, both, tool("openssl1/bin/curl") + curl, nil},
		{"C, static OpenSSL 1.1.1", openSSL1, http1, request + tool("bin/c-static1") + ` "$ADDRESS"`, nil},
		{"C, static stripped OpenSSL 1.1.1", openSSL1, http1, request + tool("bin/c-stripped1") + ` "$ADDRESS"`, nil},
		{"curl, OpenSSL 3.0", openSSL, both, "curl" + curl, nil},
		{"s_client, OpenSSL 4.0", openSSL, http1, request + tool("openssl4/bin/openssl") + ` s_client -quiet -verify_return_error "$ADDRESS"`, nil},
		{"C, static stripped OpenSSL 3.0", openSSL, http1, request + tool("bin/c-stripped3") + ` "$ADDRESS"`, nil},
		{"Python", openSSL, http1, "python3 " + script("client.py") + args, nil},
		{"Ruby", openSSL, http1, "ruby " + script("client.rb") + args, nil},
		{"PHP", openSSL, http1, "php " + script("client.php") + args, nil},
		{"Node of the system", openSSL, http1, "node" + fetch, nil},
		{"Node 26", openSSL, both, tool("main/bin/node") + fetch, nil},
		{"Node 26 for musl", openSSL, both, musl + tool("bin/node-musl") + args, nil},
		{".NET 10", openSSL, both, "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 " + tool("dotnet/lib/dotnet/dotnet") + " " + tool("bin/dotnet/client.dll") + args, chaCha20InTLS12},
		{"gRPC C core", openSSL, http2, tool("main/bin/python") + call, chaCha20InTLS12},

		{"C, shared BoringSSL", boring, http1, request + tool("bin/c-boring") + ` "$ADDRESS"`, nil},
		{"gRPC C core, BoringSSL", boring, http2, tool("grpc/bin/python3") + call, chaCha20InTLS12},
		{"Bun 1.3", boring, http1, tool("bun/bin/bun") + fetch, nil},
		{"Bun 1.4", boring, http1, tool("npm/node_modules/@oven/bun-linux-x64/bin/bun") + fetch, nil},
		{"Bun 1.4 for musl", boring, http1, musl + tool("npm/node_modules/@oven/bun-linux-x64-musl/bin/bun") + fetch, nil},

		{"git", "GnuTLS", both, `git -c http.extraHeader="Authorization: $AUTH" ls-remote "$URL"`, nil},
		{"wget", "GnuTLS", http1, `wget -qO- --ca-certificate "$SSL_CERT_FILE" --header "Authorization: $AUTH" "$URL"`, nil},

		{"Deno", "rustls", both, `DENO_NO_UPDATE_CHECK=1 DENO_CERT="$SSL_CERT_FILE" ` + tool("main/bin/deno") + " run -A" + fetch, nil},
		{"xh", "rustls", both, tool("main/bin/xh") + ` -I --verify "$SSL_CERT_FILE" "$URL" "Authorization:$AUTH"`, nil},

		{"Java 11", "Java", both, java + tool("java11/bin/java") + javaClient, nil},
		{"Java 17", "Java", both, java + tool("java17/bin/java") + javaClient, nil},
		{"Java 25", "Java", both, java + tool("java25/bin/java") + javaClient, nil},
	}
}
