#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <pthread.h>

// For a function that recurses deeply. Only the pages that `action` touches take memory.
inline void run_with_stack(uint64_t bytes, const std::function<void()> &action)
{
    std::packaged_task<void()> task(action);
    const auto                 start = [](void *task) -> void * { return (*static_cast<std::packaged_task<void()> *>(task))(), nullptr; };
    pthread_attr_t             attributes;
    pthread_t                  thread;
    pthread_attr_init(&attributes);
    const bool started = bytes <= SIZE_MAX && pthread_attr_setstacksize(&attributes, bytes) == 0 && pthread_create(&thread, &attributes, start, &task) == 0;
    pthread_attr_destroy(&attributes);
    if (!started)
        throw std::bad_alloc();
    pthread_join(thread, nullptr);
    task.get_future().get();
}
