#include "index_copy.h"

#include "convert.h"

namespace acl_py
{
static const Table table{
    bind("IndexCopy", construct<IndexCopy>),
    bind("IndexCopy::configure", +[](IFunction &self, ITensor *target, const ITensor *indices, const ITensor *source) {
        as<IndexCopy>(self).configure(target, indices, source);
    }),
};
} // namespace acl_py
