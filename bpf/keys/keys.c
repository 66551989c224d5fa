#include "common/license.h"
