// Graphs of allocation and free nodes, which run in the order that they were added. A launch passes no memory entry.
#include "tests/doubles/cuda_double/state.h"

enum { kMostNodes = 16 };

struct CUgraphNode_st {
  CUgraphNodeType type;
  CUDA_MEM_ALLOC_NODE_PARAMS memory;
};

struct CUgraph_st {
  size_t count;
  struct CUgraphNode_st nodes[kMostNodes];
};

struct CUgraphExec_st {
  struct CUgraph_st graph;
};

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  *graph = calloc(1, sizeof **graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  free(graph);
  return CUDA_SUCCESS;
}

static CUresult add_node(CUgraphNode* node, CUgraph graph, struct CUgraphNode_st contents) {
  REQUIRE(graph->count < kMostNodes, OUT_OF_MEMORY);
  *node = &graph->nodes[graph->count++];
  **node = contents;
  return CUDA_SUCCESS;
}

// The address is fixed here. The memory comes with each launch.
CUresult cuGraphAddMemAllocNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                                CUDA_MEM_ALLOC_NODE_PARAMS* memory) {
  REQUIRE(memory->poolProps.location.type == CU_MEM_LOCATION_TYPE_DEVICE, INVALID_VALUE);
  REQUIRE(is_device(memory->poolProps.location.id), INVALID_DEVICE);
  uint64_t address;
  TRY(reserve_addresses(memory->bytesize, false, &address));
  memory->dptr = address;
  return add_node(node, graph, (struct CUgraphNode_st){CU_GRAPH_NODE_TYPE_MEM_ALLOC, *memory});
}

CUresult cuGraphAddMemFreeNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                               CUdeviceptr pointer) {
  return add_node(node, graph, (struct CUgraphNode_st){CU_GRAPH_NODE_TYPE_MEM_FREE, {.dptr = pointer}});
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  if (!nodes || *count > graph->count) *count = graph->count;
  for (size_t index = 0; nodes && index < *count; ++index) nodes[index] = &graph->nodes[index];
  return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  *type = node->type;
  return CUDA_SUCCESS;
}

CUresult cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS* memory) {
  REQUIRE(node->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC, INVALID_VALUE);
  *memory = node->memory;
  return CUDA_SUCCESS;
}

CUresult cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr* pointer) {
  REQUIRE(node->type == CU_GRAPH_NODE_TYPE_MEM_FREE, INVALID_VALUE);
  *pointer = node->memory.dptr;
  return CUDA_SUCCESS;
}

static CUresult instantiate(CUgraphExec* executable, CUgraph graph) {
  *executable = malloc(sizeof **executable);
  (*executable)->graph = *graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  TRACED(cuGraphInstantiateWithFlags, instantiate(executable, graph), executable, graph, flags);
}

// What it allocated lives on.
CUresult cuGraphExecDestroy(CUgraphExec executable) {
  TRACED(cuGraphExecDestroy, (free(executable), CUDA_SUCCESS), executable);
}

static CUresult launch(const struct CUgraph_st* graph) {
  ENTER();
  for (const struct CUgraphNode_st* node = graph->nodes; node < graph->nodes + graph->count; ++node) {
    Block* live = find_block(kPooled, node->memory.dptr);
    REQUIRE((node->type == CU_GRAPH_NODE_TYPE_MEM_FREE) == (live != nullptr), INVALID_VALUE);
    if (live) {
      remove_block(live);
      continue;
    }
    const int device = node->memory.poolProps.location.id;
    const Block block = {kPooled, node->memory.dptr, node->memory.bytesize, device, .pool = graph_pool(device)};
    TRY(add_block(block, nullptr));
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  TRACED(cuGraphLaunch, launch(&executable->graph), executable, stream);
}

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute, void* value) {
  ENTER();
  REQUIRE(is_device(device), INVALID_DEVICE);
  REQUIRE(attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, INVALID_VALUE);
  *(cuuint64_t*)value = graph_pool(device)->reserved;
  return CUDA_SUCCESS;
}

static CUresult trim_graph_memory(CUdevice device) {
  ENTER();
  REQUIRE(is_device(device), INVALID_DEVICE);
  trim_pool(graph_pool(device), 0);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGraphMemTrim(CUdevice device) { TRACED(cuDeviceGraphMemTrim, trim_graph_memory(device), device); }

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  static thread_local CUstreamCaptureMode current = CU_STREAM_CAPTURE_MODE_GLOBAL;
  const CUstreamCaptureMode previous = current;
  current = *mode;
  *mode = previous;
  return CUDA_SUCCESS;
}
