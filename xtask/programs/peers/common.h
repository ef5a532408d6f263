// What the programs for several GPUs have in common.
#pragma once

#include <hip/hip_runtime.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

inline void expect(bool holds, const char *what, int line) {
    if (holds) return;
    std::printf("line %d: %s\n", line, what);
    std::exit(2);
}

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == hipSuccess)

// Zeros on a GPU, which becomes the current one.
inline int *zeros_on(int gpu, size_t count) {
    int *buffer = nullptr;
    OK(hipSetDevice(gpu));
    OK(hipMalloc(&buffer, count * sizeof(int)));
    OK(hipMemset(buffer, 0, count * sizeof(int)));
    OK(hipDeviceSynchronize());
    return buffer;
}

inline int value_at(const int *address) {
    int value = -1;
    OK(hipMemcpy(&value, address, sizeof value, hipMemcpyDeviceToHost));
    return value;
}

// One end of a line between a parent and a child.
struct Line {
    int socket;

    template <class T>
    void send(const T &value) const {
        EXPECT(write(socket, &value, sizeof value) == sizeof value);
    }

    template <class T>
    T receive() const {
        T value;
        EXPECT(recv(socket, &value, sizeof value, MSG_WAITALL) == sizeof value);
        return value;
    }
};

// Runs `body` in a child. It must come before the first HIP call.
template <class Body>
Line start_child(const Body &body) {
    int ends[2];
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    const bool is_child = fork() == 0;
    close(ends[is_child ? 0 : 1]);
    if (is_child) {
        body(Line{ends[1]});
        std::exit(0);
    }
    return {ends[0]};
}

inline void await_children() {
    for (int status = 0; wait(&status) > 0;) EXPECT(status == 0);
}
