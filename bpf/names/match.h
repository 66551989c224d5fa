// Whether one of a pod's own name rules matches a name.
#pragma once

#include "common/rule.h"

enum rule_match {
	MATCH_NONE,
	MATCH_EXACT,
	MATCH_WILDCARD,
};

GLOBAL enum rule_match name_match(u64 pod, const struct padded_name *name)
{
	u32 i;

	if (!name || name->name.text[0] == '.')
		return MATCH_NONE;
	for_range (i, 0, NAME_LENGTH_MAX) {
		if (!name->name.text[i % NAME_SIZE])
			break;

		struct pod_rule_key key = {pod, name_rule_at(name, i)};

		if (key.rule && bpf_map_lookup_elem(&pod_rules, &key))
			return i ? MATCH_WILDCARD : MATCH_EXACT;
	}
	return MATCH_NONE;
}
