#include "agent/cupti/graphs.h"

#include <pthread.h>
#include <stdlib.h>

#include "agent/cupti/driver.h"
#include "agent/cupti/pools.h"
#include "agent/cupti/report.h"

typedef struct {
  CUdeviceptr address;
  size_t bytes;  // zero for a free
  int device;
} Effect;

// Only graphs with memory nodes have one.
typedef struct Launch {
  struct Launch* next;
  CUgraphExec executable;
  uint64_t devices;  // a bit for each on which it allocates
  size_t count;
  Effect effects[];
} Launch;

static pthread_mutex_t launches_lock = PTHREAD_MUTEX_INITIALIZER;
static Launch* launches;

static bool read_effect(CUgraphNode node, Effect* effect) {
  CUgraphNodeType type;
  if (driver.cuGraphNodeGetType(node, &type) != CUDA_SUCCESS) return false;
  *effect = (Effect){};
  if (type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
    return driver.cuGraphMemFreeNodeGetParams(node, &effect->address) == CUDA_SUCCESS;
  }
  CUDA_MEM_ALLOC_NODE_PARAMS memory = {};
  if (type != CU_GRAPH_NODE_TYPE_MEM_ALLOC || driver.cuGraphMemAllocNodeGetParams(node, &memory) != CUDA_SUCCESS) {
    return false;
  }
  *effect = (Effect){memory.dptr, memory.bytesize, memory.poolProps.location.id};
  return memory.poolProps.location.type == CU_MEM_LOCATION_TYPE_DEVICE && (unsigned)effect->device < 64;
}

// A free cancels an allocation of its address. Nodes come in no promised order, so it may be the other way round.
static void add_effect(Launch* launch, Effect effect) {
  if (effect.bytes > 0) launch->devices |= 1ULL << effect.device;
  for (size_t index = launch->count; index-- > 0;) {
    Effect* other = &launch->effects[index];
    if (other->address != effect.address || (other->bytes == 0) == (effect.bytes == 0)) continue;
    *other = launch->effects[--launch->count];
    return;
  }
  launch->effects[launch->count++] = effect;
}

static Launch* read_graph(CUgraph graph) {
  size_t count = 0;
  if (driver.cuGraphGetNodes(graph, nullptr, &count) != CUDA_SUCCESS || count == 0) return nullptr;
  CUgraphNode* nodes = (CUgraphNode*)calloc(count, sizeof(CUgraphNode));
  Launch* launch = calloc(1, sizeof *launch + count * sizeof(Effect));
  if (nodes && launch && driver.cuGraphGetNodes(graph, nodes, &count) == CUDA_SUCCESS) {
    Effect effect;
    for (size_t index = 0; index < count; ++index) {
      if (read_effect(nodes[index], &effect)) add_effect(launch, effect);
    }
  }
  free((void*)nodes);
  if (launch && (launch->count > 0 || launch->devices)) return launch;
  free(launch);
  return nullptr;
}

static Launch** link_to(CUgraphExec executable) {
  Launch** link = &launches;
  while (*link && (*link)->executable != executable) link = &(*link)->next;
  return link;
}

void note_instantiated(CUgraphExec executable, CUgraph graph) {
  forget_executable(executable);  // one that died with its context may have had the same handle
  Launch* launch = read_graph(graph);
  if (!launch) return;
  launch->executable = executable;
  pthread_mutex_lock(&launches_lock);
  launch->next = launches;
  launches = launch;
  pthread_mutex_unlock(&launches_lock);
}

void note_launched(CUgraphExec executable) {
  pthread_mutex_lock(&launches_lock);
  const Launch* launch = *link_to(executable);
  for (size_t index = 0; launch && index < launch->count; ++index) {
    const Effect effect = launch->effects[index];
    report(effect.bytes ? LEAKD_MARK_ALLOCATED : LEAKD_MARK_FREED, effect.address, effect.bytes, effect.device);
  }
  uint64_t devices = launch ? launch->devices : 0;
  pthread_mutex_unlock(&launches_lock);
  for (; devices; devices &= devices - 1) measure_graph_pool(__builtin_ctzll(devices));
}

void forget_executable(CUgraphExec executable) {
  pthread_mutex_lock(&launches_lock);
  Launch** link = link_to(executable);
  Launch* launch = *link;
  if (launch) *link = launch->next;
  pthread_mutex_unlock(&launches_lock);
  free(launch);
}
