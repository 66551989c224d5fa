// Java, through the agent in loader/javaagent. It passes each key to the JVM as a signal's name.
#pragma once

#include "call.h"
#include "capture.h"

// Each byte is two letters from 'a' to 'p', the high half first.
struct java_report {
	char prefix[6]; // "kloak:"
	char cipher;	// 'G' for AES-GCM, 'C' for ChaCha20
	u8 key_length;	// plus 'A'
	u8 nonce[2 * IV_SIZE];
	u8 key[2 * 32];
} ALIGNED;

INLINE void java_decode(u8 *bytes, const u8 *letters, const u32 count)
{
	for (u32 i = 0; i < count; i++)
		bytes[i] = (letters[2 * i] - 'a') << 4 | (letters[2 * i + 1] - 'a');
}

// JVM_FindSignal(name)
GLOBAL int java_signal(u64 pod, u64 name)
{
	struct java_report report = {};
	struct key key = {.iv_length = IV_SIZE};

	if (!text_at(name, "kloak:") || !peek(&report, offsetof(struct java_report, nonce), name))
		return 0;
	key.key_length = report.key_length - 'A';
	key.cipher = report.cipher == 'C' ? KEY_CIPHER_CHACHA20 : KEY_CIPHER_AES_GCM;

	u64 size = offsetof(struct java_report, key) + 2 * key.key_length;

	if (key_lengths_fit(key.key_length, IV_SIZE) &&
	    fetch(pod, &report, at_most(size, sizeof(report)), name)) {
		java_decode(key.iv, report.nonce, IV_SIZE);
		java_decode(key.key, report.key, 16);
		if (key.key_length == 32)
			java_decode(&key.key[16], &report.key[2 * 16], 16);

		const u32 *words = (u32 *)key.iv;

		// In TLS 1.2 an AES-GCM nonce is the salt and the record's number, which here is 0.
		if (key.cipher == KEY_CIPHER_AES_GCM && !(words[1] | words[2]))
			key.iv_length = SALT_SIZE;
		key_add(pod, &key);
	}
	wipe(&report);
	wipe(&key);
	return 0;
}
