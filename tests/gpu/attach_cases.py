"""`cutrace attach` and `cutrace stacks` on a program that is already using a real GPU."""

import subprocess

from harness import expect, expect_equal, for_each_timing, time_limit


def start_training(bench):
    program = bench.python("torch_service.py", "torch")
    service = subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    expect_equal(service.stdout.readline(), "ready\n", "its first line")
    return service


@for_each_timing
@time_limit(90)
def each_attach_times_the_kernels_and_the_program_is_unharmed(bench, timing):
    with start_training(bench) as service:
        try:
            counts = []
            for number in range(3):
                path = bench.directory / f"attach{number}.cutrace"
                attach = [bench.cutrace, "attach", "--pid", service.pid, "-d", "1", "-o", path, "--python", timing]
                traced = bench.read(path, bench.run(attach))
                traced.expect_no_warnings()
                counts.append(sum(traced.kernels().values()))
                expect(counts[-1] > 0, f"attach {number} has no kernels: {traced.log()}")
                expect(traced.launches(), "the runtime's pointers to the driver were not hooked")
            stacks = bench.run([bench.cutrace, "stacks", "--pid", service.pid]).stdout
            expect("torch_service.py" in stacks, stacks)
            expect_equal(service.communicate(timeout=20)[0], "every step was right\n", "its last line")
        finally:
            service.kill()
    return f"{counts} kernels"


CASES = each_attach_times_the_kernels_and_the_program_is_unharmed
