// A double of CUPTI's callback API, over the double of libcuda. It takes one subscriber.
#include <cupti.h>

#include "tests/doubles/cuda_double.h"

static struct CUpti_Subscriber_st {
  CUpti_CallbackFunc callback;
  void* user_data;
  bool enabled[CUPTI_DRIVER_TRACE_CBID_SIZE];
} only_subscriber;

static void deliver(uint32_t id, const void* parameters, void* result) {
  if (!only_subscriber.enabled[id]) return;
  const CUpti_CallbackData call = {.callbackSite = result ? CUPTI_API_EXIT : CUPTI_API_ENTER,
                                   .functionParams = parameters,
                                   .functionReturnValue = result};
  only_subscriber.callback(only_subscriber.user_data, CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback, void* user_data) {
  if (only_subscriber.callback) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  only_subscriber = (struct CUpti_Subscriber_st){callback, user_data};
  cuda_double_trace(deliver);
  *subscriber = &only_subscriber;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  if (subscriber != &only_subscriber || domain != CUPTI_CB_DOMAIN_DRIVER_API || id >= CUPTI_DRIVER_TRACE_CBID_SIZE) {
    return CUPTI_ERROR_INVALID_PARAMETER;
  }
  subscriber->enabled[id] = enable;
  return CUPTI_SUCCESS;
}
