// Package compat runs each client of docs/compatibility.md against nginx, with every version of
// TLS and every cipher. Its tests have the build tag compat: run scripts/test-compat.sh.
package compat
