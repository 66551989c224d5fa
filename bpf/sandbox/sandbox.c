#include "common/license.h"

#include "loopback.h"
#include "relay.h"
