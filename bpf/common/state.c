// The maps that Go and more than one object share. This object has no programs: it exists so that
// the Go types are generated from the C layouts.
#include "evidence.h"
#include "key.h"
#include "secret.h"

// Types reach the BTF only through a variable.
const struct {
	enum reason reason;
	enum reason_limit reason_limit;
	enum sign sign;
	enum pod_limit pod_limit;
	enum pod_flag pod_flag;
	enum secret_limit secret_limit;
	enum host_rule_kind host_rule_kind;
	enum allow_limit allow_limit;
	enum allow_wildcard allow_wildcard;
	enum place place;
	enum rule_limit rule_limit;
	enum key_limit key_limit;
	enum key_cipher key_cipher;
	enum journal_limit journal_limit;
	enum journal_word journal_word;
	struct event event;
	struct sighting sighting;
	struct host_rule host_rule;
	struct addr addr;
	struct key key;
} *exported_types;
