package crypto

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/subtle"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"golang.org/x/crypto/chacha20poly1305"
	"golang.org/x/net/http2/hpack"
)

const (
	aes128   = wrappersCipherKindCIPHER_AES_128GCM
	aes256   = wrappersCipherKindCIPHER_AES_256GCM
	chacha20 = wrappersCipherKindCIPHER_CHACHA20POLY1305
)

type kernel struct {
	t *testing.T
	wrappersObjects
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func load(t *testing.T) *kernel {
	k := &kernel{t: t}
	if err := loadWrappersObjects(&k.wrappersObjects, nil); err != nil {
		t.Fatalf("load the wrappers, which needs root: %v", err)
	}
	t.Cleanup(func() { _ = k.Close() })
	return k
}

func (k *kernel) run(program *ebpf.Program, job *wrappersJob) {
	if err := k.Jobs.Put(uint32(0), job); err != nil {
		k.t.Fatal(err)
	}
	if result, err := program.Run(nil); err != nil || result != 0 {
		k.t.Fatal(result, err)
	}
	if err := k.Jobs.Lookup(uint32(0), job); err != nil {
		k.t.Fatal(err)
	}
}

// open gives the plaintext and the tag of a ciphertext.
func (k *kernel) open(kind wrappersCipherKind, key, nonce, aad, ciphertext []byte) (plaintext, tag []byte) {
	job := &wrappersJob{Kind: kind, AadLength: uint32(len(aad)), Length: uint32(len(ciphertext))}
	copy(job.Key[:], key)
	copy(job.Nonce[:], nonce)
	copy(job.Aad.Bytes[:], aad)
	copy(job.In.Bytes[:], ciphertext)
	k.run(k.OpenAead, job)
	plaintext = make([]byte, len(ciphertext))
	subtle.XORBytes(plaintext, ciphertext, job.Out.Bytes[:])
	return plaintext, job.X[:]
}

func unhex(text string) []byte { return must(hex.DecodeString(text)) }

func random(source *rand.ChaCha8, length int) []byte {
	data := make([]byte, length)
	must(source.Read(data))
	return data
}

// FIPS 197, appendix C.
func TestAESVectors(t *testing.T) {
	k := load(t)
	for kind, want := range map[wrappersCipherKind]string{
		aes128: "69c4e0d86a7b0430d8cdb78070b4c55a",
		aes256: "8ea2b7ca516745bfeafc49904b496089",
	} {
		job := &wrappersJob{Kind: kind, X: [16]byte(unhex("00112233445566778899aabbccddeeff"))}
		for i := range job.Key {
			job.Key[i] = byte(i)
		}
		if k.run(k.EncryptBlock, job); hex.EncodeToString(job.Y[:]) != want {
			t.Errorf("cipher %d gives %x, want %s", kind, job.Y, want)
		}
	}
}

func TestAEADVectors(t *testing.T) {
	const (
		gcmKey   = "feffe9928665731c6d6a8f9467308308"
		gcmNonce = "cafebabefacedbaddecaf888"
		gcmAAD   = "feedfacedeadbeeffeedfacedeadbeefabaddad2"
		gcmText  = "d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a721c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39"
	)
	zeros := strings.Repeat("00", 16)
	k := load(t)
	for _, vector := range []struct {
		source                                      string
		kind                                        wrappersCipherKind
		key, nonce, aad, plaintext, ciphertext, tag string
	}{
		{"GCM specification, test case 1", aes128, zeros, "", "", "", "", "58e2fccefa7e3061367f1d57a4e7455a"},
		{"GCM specification, test case 2", aes128, zeros, "", "", zeros, "0388dace60b6a392f328c2b971b2fe78", "ab6e47d42cec13bdf53a67b21257bddf"},
		{
			"GCM specification, test case 4", aes128, gcmKey, gcmNonce, gcmAAD, gcmText,
			"42831ec2217774244b7221b784d0d49ce3aa212f2c02a4e035c17e2329aca12e21d514b25466931c7d8f6a5aac84aa051ba30b396a0aac973d58e091",
			"5bc94fbc3221a5db94fae95ae7121a47",
		},
		{
			"GCM specification, test case 16", aes256, gcmKey + gcmKey, gcmNonce, gcmAAD, gcmText,
			"522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555d1aa8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f662",
			"76fc6ece0f4e1768cddf8853bb2d551b",
		},
		{
			"RFC 8439, section 2.8.2", chacha20, "808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9f",
			"070000004041424344454647", "50515253c0c1c2c3c4c5c6c7",
			hex.EncodeToString([]byte("Ladies and Gentlemen of the class of '99: If I could offer you only one tip for the future, sunscreen would be it.")),
			"d31a8d34648e60db7b86afbc53ef7ec2a4aded51296e08fea9e2b5a736ee62d63dbea45e8ca9671282fafb69da92728b1a71de0a9e060b2905d6a5b67ecd3b36" +
				"92ddbd7f2d778b8c9803aee328091b58fab324e4fad675945585808b4831d7bc3ff4def08e4b7a9de576d26586cec64b6116",
			"1ae10b594f09e26a7e902ecbd0600691",
		},
	} {
		plaintext, tag := k.open(vector.kind, unhex(vector.key), unhex(vector.nonce), unhex(vector.aad), unhex(vector.ciphertext))
		if hex.EncodeToString(plaintext) != vector.plaintext || hex.EncodeToString(tag) != vector.tag {
			t.Errorf("%s gives the text %x and the tag %x", vector.source, plaintext, tag)
		}
	}
}

// RFC 8439, appendix A.3: sums at the edge of the prime, which random input never meets.
func TestPoly1305Vectors(t *testing.T) {
	ones, zeros := strings.Repeat("ff", 15), strings.Repeat("00", 15)
	k := load(t)
	for number, vector := range map[int]struct{ key, text, tag string }{
		5: {"02", "ff" + ones, "03" + zeros},
		6: {"02" + zeros + "ff" + ones, "02" + zeros, "03" + zeros},
		7: {"01", "ff" + ones + "f0" + ones + "11" + zeros, "05" + zeros},
		8: {"01", "ff" + ones + "fb" + strings.Repeat("fe", 15) + strings.Repeat("01", 16), "00" + zeros},
		9: {"02", "fd" + ones, "fa" + ones},
	} {
		job := &wrappersJob{Length: uint32(len(vector.text) / 2)}
		copy(job.Key[:], unhex(vector.key))
		copy(job.In.Bytes[:], unhex(vector.text))
		if k.run(k.Authenticate, job); hex.EncodeToString(job.X[:]) != vector.tag {
			t.Errorf("vector %d gives %x, want %s", number, job.X, vector.tag)
		}
	}
}

func TestAEADsAgreeWithGo(t *testing.T) {
	k, source := load(t), rand.NewChaCha8([32]byte{})
	for i := range 600 {
		kind, key := []wrappersCipherKind{aes128, aes256, chacha20}[i%3], random(source, 32)
		aead := must(chacha20poly1305.New(key))
		if kind != chacha20 {
			aead = must(cipher.NewGCM(must(aes.NewCipher(key[:16*kind]))))
		}
		nonce, aad, text := random(source, 12), random(source, i%20), random(source, []int{i / 3, 27 * i}[i%2])
		sealed := aead.Seal(nil, nonce, text, aad)
		plaintext, tag := k.open(kind, key, nonce, aad, sealed[:len(text)])
		if !bytes.Equal(plaintext, text) || !bytes.Equal(tag, sealed[len(text):]) {
			t.Fatalf("cipher %d differs from Go's on %d bytes", kind, len(text))
		}
	}
}

// A change to one block alters a GCM tag by that change times a power of H, for any record length.
func TestTagCorrectionAgreesWithGo(t *testing.T) {
	k, source := load(t), rand.NewChaCha8([32]byte{})
	for blocksAfter := range 1041 {
		block := must(aes.NewCipher(random(source, 16)))
		aead, nonce := must(cipher.NewGCM(block)), random(source, 12)
		job := &wrappersJob{X: [16]byte(random(source, 16)), Exponent: uint32(blocksAfter + 2)}
		block.Encrypt(job.Y[:], job.Y[:])

		text := make([]byte, 16*(1+blocksAfter))
		want := aead.Seal(nil, nonce, text, nil)[len(text):]
		copy(text, job.X[:])
		subtle.XORBytes(want, want, aead.Seal(nil, nonce, text, nil)[len(text):])
		if k.run(k.Advance, job); !bytes.Equal(job.X[:], want) {
			t.Fatalf("the correction is wrong with %d blocks after the change", blocksAfter)
		}
	}
}

func TestHuffmanAgreesWithGo(t *testing.T) {
	k, source := load(t), rand.NewChaCha8([32]byte{})
	apply := func(program *ebpf.Program, in []byte) []byte {
		job := &wrappersJob{Length: uint32(len(in))}
		copy(job.In.Bytes[:], in)
		k.run(program, job)
		return job.Out.Bytes[:job.Length]
	}
	for length := range 300 {
		text := random(source, length)
		coded := hpack.AppendHuffmanString(nil, string(text))
		if !bytes.Equal(apply(k.Encode, text), coded) || !bytes.Equal(apply(k.Decode, coded), text) {
			t.Fatalf("the code differs from Go's on %x", text)
		}
	}
}
