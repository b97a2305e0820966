// Writing slices to the places that a tensor names, on dense tensors. These steps only copy bytes.
#pragma once

#include "arm_compute/core/ITensor.h"
#include "arm_compute/runtime/IFunction.h"

#include <atomic>
#include <cstring>
#include <stdexcept>
#include <string>

// target[:, indices[i], :] = source[:, i, :]
class IndexCopy : public arm_compute::IFunction
{
public:
    void configure(arm_compute::ITensor *target, const arm_compute::ITensor *indices, const arm_compute::ITensor *source)
    {
        _target = target, _indices = indices, _source = source;
    }

    void run() override { write(checked_indices(), _source->buffer()); }

protected:
    size_t count() const { return _indices->info()->tensor_shape().total_size(); }

    const int32_t *checked_indices() const
    {
        const size_t rows    = _target->info()->dimension(1);
        const auto  *indices = reinterpret_cast<const int32_t *>(_indices->buffer());
        for (size_t at = 0; at < count(); ++at)
            if (indices[at] < 0 || static_cast<size_t>(indices[at]) >= rows)
                throw std::out_of_range("the index " + std::to_string(indices[at]) + " is not from 0 to " + std::to_string(rows - 1));
        return indices;
    }

    void read(const int32_t *indices, uint8_t *rows) const
    {
        each_row(indices, [rows](uint8_t *row, size_t offset, size_t size) { std::memcpy(rows + offset, row, size); });
    }

    void write(const int32_t *indices, const uint8_t *rows) const
    {
        each_row(indices, [rows](uint8_t *row, size_t offset, size_t size) { std::memcpy(row, rows + offset, size); });
    }

private:
    // `action` gets a row of the target, the offset of its partner in a tensor like the source, and its size.
    template <class Action> void each_row(const int32_t *indices, Action action) const
    {
        const arm_compute::ITensorInfo &info = *_target->info();
        const size_t size = info.dimension(0) * info.element_size(), rows = info.dimension(1), chosen = count();
        for (size_t outer = 0; outer < info.dimension(2); ++outer)
            for (size_t at = 0; at < chosen; ++at)
                action(_target->buffer() + (outer * rows + indices[at]) * size, (outer * chosen + at) * size, size);
    }

    arm_compute::ITensor       *_target  = nullptr;
    const arm_compute::ITensor *_indices = nullptr, *_source = nullptr;
};

// Moves a run's clock on. It ticks once no step can fail any more, and again when the states have their new values.
class Tick : public arm_compute::IFunction
{
public:
    void configure(arm_compute::ITensor *clock) { _clock = clock; }
    void run() override { ++*reinterpret_cast<uint32_t *>(_clock->buffer()); }

private:
    arm_compute::ITensor *_clock = nullptr;
};

// IndexCopy into a state, which no earlier step of the run reads. It keeps the rows that it replaces, and first puts
// back those of a run that failed before its tick. `note` holds the tick that the write awaits, and then its indices.
class StateIndexCopy : public IndexCopy
{
public:
    void configure(arm_compute::ITensor *target, const arm_compute::ITensor *indices, const arm_compute::ITensor *source,
                   const arm_compute::ITensor *clock, arm_compute::ITensor *note, arm_compute::ITensor *old_rows)
    {
        IndexCopy::configure(target, indices, source);
        _clock = clock, _note = note, _old_rows = old_rows;
    }

    void run() override
    {
        const uint32_t next_tick = *reinterpret_cast<const uint32_t *>(_clock->buffer()) + 1;
        auto          *indices   = reinterpret_cast<int32_t *>(_note->buffer()) + 1;
        if (awaited_tick() == next_tick)
            write(indices, _old_rows->buffer());
        await(0);
        std::memcpy(indices, checked_indices(), count() * sizeof *indices);
        read(indices, _old_rows->buffer());
        await(next_tick);
        IndexCopy::run();
    }

private:
    uint32_t &awaited_tick() const { return *reinterpret_cast<uint32_t *>(_note->buffer()); }

    // The process may be killed at any point, so no copy may be moved past this.
    void await(uint32_t tick) const
    {
        std::atomic_signal_fence(std::memory_order_seq_cst);
        awaited_tick() = tick;
        std::atomic_signal_fence(std::memory_order_seq_cst);
    }

    const arm_compute::ITensor *_clock = nullptr;
    arm_compute::ITensor       *_note = nullptr, *_old_rows = nullptr;
};
