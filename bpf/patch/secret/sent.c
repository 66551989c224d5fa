// Telling a connection's reply what has been sent.
#include "private.h"

GLOBAL int sent_request(struct connection *c, bool is_head)
{
	struct reply *reply = c ? reply_of(c) : NULL;

	if (!reply)
		return 0;

	struct requests_sent *sent = &reply->sent;
	u32 bit = sent->requests % 64;

	sent->heads = (sent->heads & ~(1ULL << bit)) | (u64)is_head << bit;
	sent->requests++;
	return 0;
}
