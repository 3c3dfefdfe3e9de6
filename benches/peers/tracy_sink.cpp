// Takes all that Tracy's client sends, and prints how many zones have ended and how many bytes have come. Tracy's own
// server is in no package, and does far more than this.
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "common/TracyProtocol.hpp"
#include "common/TracyQueue.hpp"
#include "common/TracySocket.hpp"
#include "common/tracy_lz4.hpp"

using namespace tracy;

int main() {
    constexpr int PORT = 8086, PATIENCE_MS = 10000;
    Socket client;
    while (!client.ConnectBlocking("127.0.0.1", PORT)) usleep(10000);
    uint32_t version = ProtocolVersion;
    client.Send(HandshakeShibboleth, HandshakeShibbolethSize);
    client.Send(&version, sizeof version);
    auto read = [&](void *to, int len) { return client.ReadRaw(to, len, PATIENCE_MS); };
    HandshakeStatus status;
    WelcomeMessage welcome;
    if (!read(&status, sizeof status) || status != HandshakeWelcome || !read(&welcome, sizeof welcome)) return 1;

    // A frame may refer to the text of those before it.
    static char packed[LZ4Size], frames[3 * TargetFrameSize];
    LZ4_streamDecode_t *stream = LZ4_createStreamDecode();
    char *item = frames;
    long zones = 0, bytes = 0;
    for (lz4sz_t size; read(&size, sizeof size) && read(packed, size);) {
        bytes += sizeof size + size;
        if (item > frames + 2 * TargetFrameSize) item = frames;
        for (char *end = item + LZ4_decompress_safe_continue(stream, packed, item, size, TargetFrameSize);
             item < end;) {
            auto type = QueueType(*item);
            if (type == QueueType::Terminate) return printf("%ld %ld\n", zones, bytes) < 0;
            zones += type == QueueType::ZoneEnd;
            item += QueueDataSize[int(type)];
            if (type == QueueType::SingleStringData || type == QueueType::SecondStringData) {
                uint16_t len;
                memcpy(&len, item, sizeof len);
                item += sizeof len + len;
            }
        }
    }
    return 1;
}
