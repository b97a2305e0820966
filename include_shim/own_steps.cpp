// The two steps that are not ACL's. Neither does arithmetic on the data. Exported C++ gets their headers.
#include "exported/index_copy.h"
#include "exported/overflow_count.h"

#include "convert.h"

namespace acl_py
{
static const Table table{
    bind("IndexCopy", construct<IndexCopy>),
    bind("IndexCopy::configure", +[](IFunction &self, ITensor *target, const ITensor *indices, const ITensor *source) {
        as<IndexCopy>(self).configure(target, indices, source);
    }),
    bind("OverflowCount", construct<OverflowCount>),
    bind("OverflowCount::configure", +[](IFunction &self, ITensor *count) { as<OverflowCount>(self).configure(count); }),
};
} // namespace acl_py
