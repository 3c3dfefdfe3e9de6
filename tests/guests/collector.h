// Lets a guest signal the collector of its own session.
#pragma once
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static inline pid_t find_collector(void) {
    struct sockaddr_un address = {AF_UNIX, ""};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", getenv("CUTRACE_SESSION"));
    struct ucred peer;
    socklen_t len = sizeof peer;
    int connection = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(connection, (struct sockaddr *)&address, sizeof address) ||
        getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &len) || peer.pid <= 1) {
        perror("cannot find the collector");
        exit(1);
    }
    close(connection);
    return peer.pid;
}
