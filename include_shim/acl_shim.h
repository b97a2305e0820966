/* The whole C ABI. cffi reads this file too, so it holds declarations only; docs/architecture.md has the formats. */
#ifndef ACL_SHIM_H
#define ACL_SHIM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#pragma GCC visibility push(default)
extern "C" {
#endif

enum acl_outcome { ACL_PY_DONE = 0, ACL_PY_STALE = 1, ACL_PY_FAILED = 2 };

/* Evaluates a packed call and returns the size of its reply. An exclusive call waits until ACL is idle. */
size_t acl_call(const char *code, size_t size, int exclusive);

/* The reply to this thread's last acl_call, or the error behind its last ACL_PY_FAILED. */
const char *acl_reply(void);
size_t acl_reply_size(void);

/* The hot path: runs every step of a program. Returns an acl_outcome. */
int acl_run(void *program);

/* Drops a handle that came in a reply. */
void acl_release(void *handle);

#ifdef __cplusplus
}
#pragma GCC visibility pop
#endif

#endif
