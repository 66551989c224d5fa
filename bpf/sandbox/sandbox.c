#include "common/license.h"
#include "common/reproducible.h"

#include "loopback.h"
#include "relay.h"
