// Package alphabet stands apart so that the table generator builds while package bpf does not.
package alphabet

// Letters are those whose HPACK Huffman codes are longest, so that a value's code fits where its
// placeholder's was.
const Letters = "BCDEFGHIJKLMNOPQRSTUVWXYZjkqvwxyz"
