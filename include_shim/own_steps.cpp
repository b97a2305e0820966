// The steps that are not ACL's. None does arithmetic on the data. Exported C++ gets their headers.
#include "exported/index_copy.h"
#include "exported/overflow_count.h"
#include "exported/selecting.h"

#include "convert.h"

namespace acl_py
{
template <class Step> static void configure_selecting(IFunction &self, const ITensor *input, ITensor *output)
{
    as<Step>(self).configure(input, output);
}

static const Table table{
    bind("SortUp", construct<SortUp>),
    bind("SortUp::configure", configure_selecting<SortUp>),
    bind("SortDown", construct<SortDown>),
    bind("SortDown::configure", configure_selecting<SortDown>),
    bind("NonZero", construct<NonZero>),
    bind("NonZero::configure", configure_selecting<NonZero>),
    bind("Survivors", construct<Survivors>),
    bind("Survivors::configure", configure_selecting<Survivors>),
    bind("IndexCopy", construct<IndexCopy>),
    bind("IndexCopy::configure", +[](IFunction &self, ITensor *target, const ITensor *indices, const ITensor *source) {
        as<IndexCopy>(self).configure(target, indices, source);
    }),
    bind("StateIndexCopy", construct<StateIndexCopy>),
    bind("StateIndexCopy::configure", +[](IFunction &self, ITensor *target, const ITensor *indices, const ITensor *source, const ITensor *clock, ITensor *note, ITensor *old_rows) {
        as<StateIndexCopy>(self).configure(target, indices, source, clock, note, old_rows);
    }),
    bind("Tick", construct<Tick>),
    bind("Tick::configure", +[](IFunction &self, ITensor *clock) { as<Tick>(self).configure(clock); }),
    bind("OverflowCount", construct<OverflowCount>),
    bind("OverflowCount::configure", +[](IFunction &self, ITensor *count) { as<OverflowCount>(self).configure(count); }),
    bind("OverflowCheck", construct<OverflowCheck>),
    bind("OverflowCheck::configure", +[](IFunction &self, ITensor *count) { as<OverflowCheck>(self).configure(count); }),
};
} // namespace acl_py
