// The C++ interface.
#include <nvtx3/nvtx3.hpp>

struct engine {
    static constexpr char const *name = "engine";
};

static void step() { NVTX3_FUNC_RANGE_IN(engine); }

int main() {
    nvtx3::scoped_range all{"all", nvtx3::rgb{1, 2, 3}, nvtx3::payload{42}};
    for (int i = 0; i < 3; i++) step();
    nvtx3::unique_range_in<engine> moved{"unique"};
}
