#include <stdlib.h>
#include <string.h>

void keep_late(void) { memset(malloc(12000), 1, 12000); }
