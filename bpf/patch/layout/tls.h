// What the TLS layer remembers of its records, and of the change that is being made to them.
#pragma once

#include "cipher.h"
#include "patch/base/text.h"

#define BULK_BATCH 64
#define CROWD_SLOTS 64

// A value that is too long for the rest of its record may be divided, but only into its last so
// many bytes and those before them.
#define LAST_PIECE_SIZE 1024
#define DIVISIBLE_ABOVE 8192

enum tls_version {
	TLS_UNKNOWN = 0,
	TLS_1_2 = 2,
	TLS_1_3 = 3,
};

// A TLS record. Its parts are given as TCP sequence numbers.
struct record {
	u32 start;
	u32 body;
	u32 content_end; // once the record is closed
	u32 mac;
	u32 end;
	u8 header[5];
	u8 type;   // of its content, once the record is closed
	u8 closed; // in TLS 1.3, type and padding are known only from the record's last bytes
	u8 reserved[5];
	u64 number;
	u64 explicit_nonce;
};

enum key_state {
	KEY_MISSING = 0,
	KEY_LIKELY = 1, // it decrypts the start of the record to sense; the MAC is still to come
	KEY_VERIFIED = 2,
};

// How far the moving of a record's end has come; see tls/record_move.c.
enum moving {
	MOVING_NONE = 0,
	MOVING_FIRST = 1, // the edit's text has not all come
	MOVING_LAST = 2,  // the record that it ends in has not been passed
};

// The keystream over the content types of a batch of records that are all of one size.
struct bulk {
	u64 batch; // 1 + its number, or 0
	u32 content;
	u32 is_download; // set without the lock; see engine/download.c
	u8 masks[BULK_BATCH];
};

// What each record needs comes first, in few cache lines.
struct tls {
	enum tls_version version;
	u8 key_state;
	u8 in_record;
	u8 changed;   // this record has been patched
	u8 mac_fixed; // bytes of its MAC that have been
	u8 has_explicit_nonce;
	u8 pads;
	u8 cipher_spec_changed;
	u8 only_tls_1_2;
	u8 skipped;	   // not all of this record is kept
	u8 limits_records; // the client has asked for short ones
	u8 reserved;
	u8 moving;
	struct record record;
	u64 records;	      // encrypted so far
	struct block mac_fix; // what the record's MAC is XORed with, or replaced by
	u32 crowd;	      // the greatest of the crowd's weights
	u32 change_block;
	u64 reserved_too;
	u64 proven[4];	       // the last secrets whose whole value has gone out under this key
	u64 reserved_cache[5]; // see connection_drop_old_cache
	struct bulk bulk;
	struct cipher cipher;
	struct record previous; // the last under the previous key
	struct element change;	// GHASH of what was changed in this record, up to change_block
	u64 first_key;		// keys from before the ClientHello cannot be this connection's
	u64 key_near;		// where the search for the next one starts
	u32 message_left;	// of a handshake message that goes on in the next record
	u32 near_group;		// 1 + the first of two groups of keys that it holds, or 0
};

// The content of all records, as one text.
struct plaintext {
	u64 position; // of the cursor
	u64 keep;     // parsed bytes that the cursor has yet to pass
	u64 skip;     // bytes after those, which need not even be decrypted
};

// Plaintext that is being overwritten. Its new bytes are in the work area or the edits map.
struct edit {
	u64 start; // position in the plaintext
	u64 reserved;
	u64 secret; // of its value, or 0 if it has several or none
	u32 length; // 0 when there is no edit
	u32 known;  // bytes that had been seen; the rest are expected
	u32 done;
	u32 reserved_too[3];
	u8 saved;
	u8 recalled;
	u8 unproven;  // it has a value for which the key was not proven
	u8 crowds;    // with too many copies before it
	u8 divisible; // it is one long value, byte for byte
};

struct record_move {
	struct record source; // the pod's own record that is being read
	u32 read;	      // in the stream, as is `written`
	u32 written;
	u32 last_start;	 // of the last record, as it leaves
	u16 checked;	 // bytes of the edit that the pod has sent
	u16 first_piece; // and those that go into the first record
};

// The copies of unproven values in the cursor's record. Secrets that share a slot count as one.
struct crowd {
	u8 weights[CROWD_SLOTS];
	u16 stirs;
	u16 proofs; // the first so many in tls.proven are of this record, and so prove nothing yet
};

struct edit_bytes {
	u8 bytes[TEXT_MAX];
};
