#pragma once

#include <cuda.h>

// A graph's nodes fix its addresses, but each launch allocates and frees them, and passes no memory entry on the way.
// Only what outlives a launch is reported, from the thread that launches, so that the stack names the line.

void note_instantiated(CUgraphExec executable, CUgraph graph);
void note_launched(CUgraphExec executable);
void forget_executable(CUgraphExec executable);
