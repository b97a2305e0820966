#pragma once

#include "arm_compute/runtime/PoolManager.h"

#include <mutex>
#include <vector>

// Some functions lock a pool while they hold one, and would wait for ever. The inner lock gets a copy.
class NestingPoolManager final : public arm_compute::PoolManager
{
    using IMemoryPool = arm_compute::IMemoryPool;

    IMemoryPool *lock_pool() override
    {
        if (_held.empty())
            return _held.emplace_back(PoolManager::lock_pool());
        const std::lock_guard<std::mutex> lock(_mutex);
        if (_copies.empty())
            _copies.push_back(_held.back()->duplicate());
        _held.push_back(_copies.back().release());
        _copies.pop_back();
        return _held.back();
    }

    void unlock_pool(IMemoryPool *pool) override
    {
        _held.pop_back();
        if (_held.empty())
            return PoolManager::unlock_pool(pool);
        const std::lock_guard<std::mutex> lock(_mutex);
        _copies.emplace_back(pool);
    }

    void clear_pools() override
    {
        _copies.clear();
        PoolManager::clear_pools();
    }

    static inline thread_local std::vector<IMemoryPool *> _held;
    std::vector<std::unique_ptr<IMemoryPool>>             _copies;
    std::mutex                                            _mutex;
};
