// A step that is configured afresh whenever the old one would give a wrong result.
#pragma once

#include "staging.h"
#include <functional>
#include <memory>
#include <utility>

namespace acl_py
{
// A copy of some values, to tell whether they have changed.
class Watch
{
public:
    explicit Watch(const Span &place) : _place(place), _copy(place.size()) {}

    // Returns whether they differ from what it saw last.
    bool look()
    {
        bool   differ = false;
        Cursor cursor(_place);
        for (size_t at = 0; at < _copy.size(); at += _place.run, cursor.advance(_place.run))
            if (std::memcmp(&_copy[at], cursor.at, _place.run) != 0)
                std::memcpy(&_copy[at], cursor.at, _place.run), differ = true;
        return differ;
    }

private:
    Span                 _place;
    std::vector<uint8_t> _copy;
};

template <class Step> class Renewed
{
public:
    using Configure = std::function<void(Step &)>;

    // For values that ACL reads on the first run alone, such as a convolution's kernel.
    void on_change_of(const std::vector<Span> &baked, Configure configure)
    {
        for (const Span &place : baked)
            _watches.emplace_back(place);
        _configure = std::move(configure);
        make();
    }

    // For a function that one run leaves spoilt for the next.
    void on_each_run(Configure configure)
    {
        _is_single_use = true;
        on_change_of({}, std::move(configure));
    }

    void execute()
    {
        bool is_stale = _is_single_use;
        for (Watch &watch : _watches)
            is_stale |= watch.look();
        if (std::exchange(_has_run, true) && is_stale)
            _step.reset(); // frees the reshaped weights before new ones are made
        if (!_step)
            make();
        _step->execute();
    }

private:
    void make()
    {
        auto fresh = std::make_unique<Step>();
        _configure(*fresh);
        _step = std::move(fresh);
    }

    Configure             _configure;
    std::vector<Watch>    _watches;
    std::unique_ptr<Step> _step;
    bool                  _is_single_use = false, _has_run = false;
};
} // namespace acl_py
