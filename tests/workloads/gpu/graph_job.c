// Memory that passes no memory entry of the driver. Ten times a second, it launches a new graph that keeps 2 MiB.
//
// usage: graph_job [STEPS]      With a number of steps, it stops after them, prints "done" and waits.
#include <cuda.h>
#include <unistd.h>
#include "job.h"

static CUdeviceptr add_allocation(CUgraph graph, CUgraphNode* node, size_t bytes) {
  CUDA_MEM_ALLOC_NODE_PARAMS memory = {.bytesize = bytes};
  memory.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  memory.poolProps.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  MUST(cuGraphAddMemAllocNode(node, graph, NULL, 0, &memory));
  return memory.dptr;
}

int main(int argc, char** argv) {
  CUcontext context;
  MUST(cuInit(0));
  MUST(cuDevicePrimaryCtxRetain(&context, 0));
  MUST(cuCtxSetCurrent(context));
  await_cue();
  for (long left = argc > 1 ? atol(argv[1]) : -1; left != 0; --left, await_beat(100)) {
    CUgraph graph;
    CUgraphNode allocation, other;
    CUgraphExec executable;
    MUST(cuGraphCreate(&graph, 0));
    const CUdeviceptr scratch = add_allocation(graph, &allocation, 8 << 20);
    add_allocation(graph, &other, 2 << 20);
    MUST(cuGraphAddMemFreeNode(&other, graph, &allocation, 1, scratch));
    MUST(cuGraphInstantiate(&executable, graph, 0));
    MUST(cuGraphLaunch(executable, NULL));  // LEAK
    MUST(cuStreamSynchronize(NULL));
    MUST(cuGraphExecDestroy(executable));
    MUST(cuGraphDestroy(graph));
  }
  puts("done");
  pause();
}
