#pragma once

#include <stdint.h>

#include "agent/cupti/marks.h"

void report(enum leakd_mark what, uint64_t address, uint64_t bytes, int device);
void report_devices();
