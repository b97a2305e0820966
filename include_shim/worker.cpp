// The shim in a child process: acl_worker SOCKET_FD MEMORY_FD. It answers one request at a time.
#include "acl_shim.h"
#include <cstdlib>
#include <poll.h>
#include <string>
#include <sys/uio.h>
#include <thread>
#include <unistd.h>

namespace
{
struct Request
{
    uint32_t size;      // of the packed call that follows
    uint32_t exclusive;
    uint64_t program;   // run after the call, unless 0
};

void receive(int socket, void *start, size_t size)
{
    for (char *at = static_cast<char *>(start); size != 0;)
    {
        const ssize_t count = read(socket, at, size);
        if (count <= 0)
            _exit(0);
        at += count, size -= count;
    }
}

void answer(int socket, uint32_t outcome, uint32_t size)
{
    uint32_t header[] = {outcome, size};
    iovec    parts[]  = {{header, sizeof header}, {const_cast<char *>(acl_reply()), size}};
    if (writev(socket, parts, 2) != static_cast<ssize_t>(sizeof header + size))
        _exit(0);
}

// Ends the worker with its parent, also in the middle of a long run.
void exit_on_hangup(int socket)
{
    pollfd watched{socket, POLLRDHUP, 0};
    while (poll(&watched, 1, -1) <= 0)
        ;
    _exit(0);
}
} // namespace

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    const int socket = std::atoi(argv[1]);
    std::thread(exit_on_hangup, socket).detach();
    for (std::string code;;)
    {
        Request request;
        receive(socket, &request, sizeof request);
        code.resize(request.size);
        receive(socket, code.data(), code.size());
        const size_t size = code.empty() ? 0 : acl_call(code.data(), code.size(), request.exclusive);
        if (request.program == 0)
            answer(socket, ACL_PY_DONE, size);
        else
        {
            const int outcome = acl_run(reinterpret_cast<void *>(request.program));
            answer(socket, outcome, outcome == ACL_PY_FAILED ? acl_reply_size() : 0);
        }
    }
}
