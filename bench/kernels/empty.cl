#include "common.h"
KERNEL void empty(void) {}
