// A plugin for qemu-user. It counts the guest's instructions in a file that the guest maps too.
// Once the guest asks, it also counts the bytes that miss a cache, which is about three times slower.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fcntl.h>
#include <sys/mman.h>

namespace
{
constexpr uint64_t LINE = 64, WAYS = 8, SETS = (2 << 20) / LINE / WAYS;

// traffic.py has the same layout. A file that never asks for the cache needs only the first word.
constexpr uint64_t SLICE = 1 << 17, SLICES = 1 << 18;
struct Counts
{
    uint64_t instructions;
    uint64_t wants_cache;
    uint64_t missed[SLICES]; // bytes, in each slice of instructions
};

Counts  *counts;
uint64_t plugin;
bool     has_cache;
uint64_t cache[SETS][WAYS]; // each set has its latest line first

void touch(uint64_t line)
{
    uint64_t *set = cache[line % SETS];
    if(set[0] == line)
        return;
    uint64_t *way = std::find(set, set + WAYS - 1, line);
    if(*way != line)
        counts->missed[counts->instructions / SLICE % SLICES] += LINE;
    std::copy_backward(set, way, way + 1);
    set[0] = line;
}
} // namespace

extern "C"
{
// qemu's header is in no Debian package. These have stayed the same from release to release.
void   qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, void *));
void   qemu_plugin_register_vcpu_tb_exec_cb(void *, void (*)(unsigned, void *), int, void *);
void   qemu_plugin_register_vcpu_mem_cb(void *, void (*)(unsigned, uint32_t, uint64_t, void *), int, int, void *);
void   qemu_plugin_reset(uint64_t, void (*)(uint64_t));
size_t qemu_plugin_tb_n_insns(void *);
void  *qemu_plugin_tb_get_insn(void *, size_t);

int qemu_plugin_version = PLUGIN_VERSION;

static void listen(uint64_t id);

static void on_block(unsigned, void *length)
{
    counts->instructions += reinterpret_cast<uintptr_t>(length);
    if(counts->wants_cache && !has_cache)
    {
        has_cache = true;
        qemu_plugin_reset(plugin, listen); // so that all code is translated again
    }
}

static void on_translation(uint64_t, void *block)
{
    constexpr int NO_REGISTERS = 0, READS_AND_WRITES = 3;
    const auto    on_access = [](unsigned, uint32_t, uint64_t address, void *) { touch(address / LINE); };
    const size_t  length    = qemu_plugin_tb_n_insns(block);
    qemu_plugin_register_vcpu_tb_exec_cb(block, on_block, NO_REGISTERS, reinterpret_cast<void *>(length));
    for(size_t at = 0; has_cache && at < length; ++at)
        qemu_plugin_register_vcpu_mem_cb(qemu_plugin_tb_get_insn(block, at), on_access, NO_REGISTERS, READS_AND_WRITES, nullptr);
}

static void listen(uint64_t id)
{
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
}

int qemu_plugin_install(uint64_t id, void *, int, char **)
{
    void *mapped = mmap(nullptr, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, open(getenv("ACL_PY_BENCH_COUNT"), O_RDWR), 0);
    counts       = static_cast<Counts *>(mapped);
    plugin       = id;
    listen(id);
    return mapped == MAP_FAILED;
}
}
