// A plugin for qemu-user. It counts the guest's instructions in a file that the guest maps too.
#include <cstdint>
#include <cstdlib>
#include <fcntl.h>
#include <sys/mman.h>

extern "C"
{
// qemu's header is in no Debian package. These have stayed the same from release to release.
void   qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, void *));
void   qemu_plugin_register_vcpu_tb_exec_cb(void *, void (*)(unsigned, void *), int, void *);
size_t qemu_plugin_tb_n_insns(void *);

int qemu_plugin_version = PLUGIN_VERSION;

static uint64_t *count;

static void on_translation(uint64_t, void *block)
{
    const auto add = [](unsigned, void *length) { *count += reinterpret_cast<uintptr_t>(length); };
    qemu_plugin_register_vcpu_tb_exec_cb(block, add, 0, reinterpret_cast<void *>(qemu_plugin_tb_n_insns(block)));
}

int qemu_plugin_install(uint64_t id, void *, int, char **)
{
    void *mapped = mmap(nullptr, sizeof *count, PROT_READ | PROT_WRITE, MAP_SHARED, open(getenv("ACL_PY_BENCH_COUNT"), O_RDWR), 0);
    count        = static_cast<uint64_t *>(mapped);
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    return mapped == MAP_FAILED;
}
}
