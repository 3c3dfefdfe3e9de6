//! Large runtimes and servers run unchanged. A missing one fails its test; docs/testing.md lists them.

// This binary needs only some of the helpers.
#[expect(unused)]
mod support;

use support::live::Dialogue;
use support::*;

/// Runs a script from tests/guests/programs, both ways, and checks for a line of output and a kind of call.
#[track_caller]
fn assert_unchanged(script: &str, output: &str, call: &str) {
    let directory = repository("tests/guests/programs");
    for way in BOTH_WAYS {
        let run =
            Sandbox::new().with("PROGRAMS", &directory).record_unchanged(way, "", &["bash", "-ec", script]);
        assert_contains(&run.ran.stdout, output);
        assert!(run.counts("osrt_sum").contains_key(call), "{:?}", run.counts("osrt_sum"));
        run.assert_whole();
    }
}

#[test]
fn node_with_workers_a_server_and_a_child() {
    assert_unchanged("node $PROGRAMS/workers.js", "1999000 child", "pthread_cond_wait");
}

#[test]
fn a_jvm_with_threads_a_collection_and_a_null_pointer() {
    assert_unchanged("java $PROGRAMS/Threads.java", "caught 8", "pthread_cond_timedwait");
}

#[test]
fn go_with_cgo() {
    assert_unchanged(
        "GOCACHE=$PWD/cache go build -o app $PROGRAMS/sleepers.go; ./app",
        "slept 200 times",
        "usleep",
    );
}

#[test]
fn redis_with_jemalloc_under_load_while_it_forks_to_save() {
    let script = r#"
        port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
        rm -f dump.rdb; redis-server --bind 127.0.0.1 --port $port > log & trap 'kill $!' EXIT
        until grep -q 'Ready to accept' log; do kill -0 $!; sleep 0.05; done
        redis-cli -p $port bgsave; redis-benchmark -p $port -t incr -n 200000 -c 20 -q > /dev/null
        redis-cli -p $port info memory | grep -o mem_allocator:jemalloc; redis-cli -p $port get counter:__rand_int__"#;
    assert_unchanged(script, "jemalloc\n200000\n", "epoll_wait");
}

#[test]
fn pytorch_on_the_cpu_with_dataloader_workers() {
    assert_unchanged("python3 $PROGRAMS/cpu_training.py", "trained for 24 steps", "fork");
}

#[test]
fn pytorchs_phases_get_ranges_with_no_change_to_the_script() {
    let script = repository("tests/guests/programs/cpu_training.py");
    let run = Sandbox::new().record_unchanged(
        Way::Profile,
        "--python-annotate",
        &["python3", script.to_str().unwrap()],
    );
    let counts = run.counts("nvtx_sum");
    // Each of the three epochs asks once more, and is told that it is over.
    let phases = ["backward", "optimizer", "DataLoader fetch", "DataLoader next"];
    assert_eq!(phases.map(|phase| counts[&format!("python:{phase}")]), [24, 24, 24, 27]);
}

#[test]
fn a_file_that_pytorch_has_just_written_has_its_steps_its_shapes_and_its_frames() {
    let (sandbox, script) = (Sandbox::new(), repository("tests/guests/programs/profiled.py"));
    run(sandbox.command(&["python3", script.to_str().unwrap()])).succeeded();
    let profile = Recorded::copy_of(&sandbox.path("profile.json.gz"));
    let diagnosis = profile.diagnosis("");
    assert_eq!(diagnosis["steps"]["count"], 4);
    assert_contains(&diagnosis["findings"][0].to_string(), "num_workers");
    let shapes =
        "SELECT jsonText ->> 'shapes', count(*) FROM NVTX_EVENTS WHERE text = 'aten::linear' GROUP BY 1";
    assert_eq!(profile.query(shapes), ["[[2,16],[4,16],[4]]|4"]);
    assert_eq!(
        profile.query("SELECT count(*) FROM NVTX_EVENTS WHERE text LIKE '%profiled.py(%): __getitem__'"),
        ["8"]
    );
}

#[test]
fn an_old_and_a_new_python_are_annotated_and_the_new_one_names_its_frames() {
    let script = repository("tests/guests/unannotated.py");
    for version in ["3.8", "3.12"] {
        let python = build::dependency(&format!("python-{version}/bin/python"));
        let sandbox = Sandbox::new().with("PYTHONPERFSUPPORT", "1");
        let run = sandbox.record(
            Way::Profile,
            "--python-annotate --sample=cpu",
            &[&python, script.to_str().unwrap()],
        );
        let _ = std::fs::remove_file(format!("/tmp/perf-{}.map", run.lines("process")[0]["pid"]));
        assert!(run.counts("nvtx_sum")["python:garbage collection"] >= 3);
        run.finding("gil");
        let has_frames =
            run.report("cpu_sample_sum").iter().any(|row| row["Function"].starts_with("py::keep_busy:"));
        assert_eq!(has_frames, version == "3.12");
    }
}

#[test]
fn every_rank_of_torchrun_is_in_one_window() {
    let script = repository("tests/guests/programs/ranks.py");
    let torchrun =
        "python3 -m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 3".split(' ');
    let command: Vec<&str> = torchrun.chain(script.to_str()).collect();
    let run = Sandbox::new().with("GLOO_SOCKET_IFNAME", "lo").record(
        Way::Profile,
        "-c nvtx -p measured --capture-range-end stop",
        &command,
    );
    assert_eq!(run.steps_by_rank(), ["0|10", "1|11", "2|12"]);
    run.assert_counts("nvtx_sum", &[(":measured", 3), (":step", 33)]);
    run.assert_whole();
}

/// It has a network of its own, because MPICH's launcher listens on every address.
#[test]
fn mpi4py_on_mpich_has_its_large_count_calls_recorded_and_its_late_rank_named() {
    let [mpiexec, python] = ["mpiexec", "python"].map(|name| build::dependency(&format!("mpich/bin/{name}")));
    let (sandbox, script) = (Sandbox::new(), repository("tests/guests/programs/mpi_ranks.py"));
    let mut command =
        sandbox.command(&["unshare", "-Urn", "sh", "-c", "ip link set lo up && exec \"$@\"", "sh"]);
    command
        .args([CUTRACE, "profile", "-t", "osrt,mpi", &mpiexec, "-hosts", "127.0.0.1", "-n", "2", &python])
        .arg(script);
    let ran = run(command).succeeded();
    assert_eq!(ran.stdout, "1024.0\n");
    let run = Recorded::new(sandbox, ran);
    let sql = "SELECT value, bytes, count(*) FROM CUTRACE_LIBRARY_CALLS JOIN StringIds ON id = nameId
        WHERE bytes IS NOT NULL GROUP BY 1, 2";
    let wanted =
        "MPI_Allreduce|8000|20 MPI_Mrecv|4|1 MPI_Recv|24|1 MPI_Recv|5000000000|1 MPI_Send|4|1 MPI_Send|24|2";
    assert_eq!(run.query(sql).join(" "), wanted);
    assert_contains(&run.finding("awaited_rank").to_string(), "waited for rank 1");
    run.assert_whole();
}

/// It has a network of its own, because Ray listens on every address and asks cloud providers where it is.
fn run_ray(sandbox: &Sandbox, script: &str, arguments: &[&str]) -> String {
    let mut command =
        sandbox.command(&["unshare", "-Urn", "sh", "-c", "ip link set lo up && exec python \"$@\"", "sh"]);
    command.arg(repository(script)).args(arguments).env("RAY_USAGE_STATS_ENABLED", "0");
    command.env("RAY_ADDRESS", "local").env("RAY_TMPDIR", sandbox.path(""));
    run(command).succeeded().stdout
}

#[test]
fn ray_profiles_each_worker_through_its_nsight_runtime_environment() {
    let sandbox = Sandbox::new().with_cutrace_on_path("nsys");
    let state = sandbox.path("ray");
    let pids = run_ray(&sandbox, "tests/guests/programs/ray_workers.py", &[state.to_str().unwrap()]);
    let pids: Vec<&str> = pids
        .lines()
        .find(|line| line.starts_with(|first: char| first.is_ascii_digit()))
        .unwrap()
        .split(' ')
        .collect();
    assert_eq!(pids.len(), 2);
    for (rank, pid) in pids.iter().enumerate() {
        let path = state.join(format!("session_latest/logs/nsight/worker_process_{pid}.nsys-rep"));
        std::fs::File::open(&path).unwrap().lock_shared().unwrap();
        let run = Recorded::copy_of(&path);
        assert_eq!(run.steps_by_rank(), [format!("{rank}|{}", 10 + rank)]);
        run.assert_whole();
    }
}

#[test]
fn a_real_dataloader_with_slow_workers_is_blamed_for_an_idle_gpu() {
    let script = repository("tests/guests/programs/slow_loader.py");
    let run = gpu::gpu_sandbox().record(Way::Profile, "", &["python3", script.to_str().unwrap()]);
    let first = &run.diagnosis("")["findings"][0];
    assert_eq!(first["kind"], "wait", "{}", run.read("analyze").stdout);
    assert_near(&first["time_ns"], run.ran.stdout.trim().parse().unwrap());
    assert_contains(&first.to_string(), "`pt_data_worker` (2 processes), sleeping in clock_nanosleep");
}

#[test]
fn the_example_for_ray_data_gives_each_rank_the_total_of_stats() {
    let (sandbox, mut wanted) = (Sandbox::new(), String::new());
    for rank in ["0", "1"] {
        let run = gpu::gpu_sandbox().with("RANK", rank).record_scene("", "everything");
        run.read(&format!("export -t parquetdir -o {}", sandbox.path(rank).display()));
        let row = &run.report("rank_sum")[0];
        wanted += &format!("rank {rank} on {}: {} ns\n", row["Host"], row["Compute (ns)"]);
    }
    assert_contains(&run_ray(&sandbox, "examples/ranks_with_ray.py", &["0", "1"]), &wanted);
}

/// It installs the last commit, and builds for minutes.
#[test]
fn cargo_installs_it_from_git_and_it_records() {
    let (sandbox, url) = (Sandbox::new(), format!("file://{}", repository("").display()));
    let mut install = sandbox.command(&[
        env!("CARGO"),
        "install",
        "--quiet",
        "--locked",
        "--root",
        ".",
        "--git",
        &url,
        "cutrace",
    ]);
    assert!(install.status().unwrap().success());
    let ran = run(sandbox.command(&["bin/cutrace", "profile", &guest("ranges.c"), "step", "3"])).succeeded();
    Recorded::new(sandbox, ran).assert_counts("nvtx_sum", &[(":step", 3)]);
}

#[test]
fn pip_installs_the_package_and_the_command_from_git() {
    let (sandbox, url) =
        (Sandbox::new(), format!("cutrace[arrow] @ git+file://{}", repository("").display()));
    run(sandbox.command(&["python3", "-m", "venv", "env"])).succeeded();
    assert!(sandbox.command(&["env/bin/pip", "install", "--quiet", &url]).status().unwrap().success());
    run(sandbox.command(&["env/bin/cutrace", "profile", "-o", "run", &guest("ranges.c"), "step", "3"]))
        .succeeded();
    let script = "import cutrace; print(cutrace.open('run.cutrace').ranges()['name'].to_pylist())";
    assert_eq!(
        run(sandbox.command(&["env/bin/python", "-c", script])).succeeded().stdout,
        "['step', 'step', 'step']\n"
    );
}

/// Attaches several times to a program that is at work, each time until the trace has every one of these names.
#[track_caller]
fn attach_repeatedly(sandbox: &Sandbox, pid: u32, options: &str, names: &[&str]) {
    let has_all = |trace: cutrace_model::Trace| names.iter().all(|name| trace.names.find(name).is_some());
    for _ in 0..rounds(5, 50) {
        let wait = || wait_until("all is recorded", || sandbox.so_far_in("attached").is_some_and(has_all));
        sandbox.record_attached(pid, options, wait).read("analyze");
    }
}

#[test]
fn redis_is_attached_to_under_load_and_counts_every_request() {
    let sandbox = Sandbox::new();
    let server = Dialogue::start(sandbox.command(&["redis-server", "--port", "0", "--unixsocket", "redis"]));
    let ask =
        |request: &str| run(sandbox.command(&["sh", "-c", &format!("redis-cli -s redis {request}")])).stdout;
    wait_until("it answers", || ask("ping") == "PONG\n");
    let load =
        "until [ -e stop ]; do redis-benchmark -s redis -t incr -n 5000 -c 20 -q >log; echo; done | wc -l";
    let mut client = Dialogue::start(sandbox.command(&["sh", "-c", load]));
    ask("bgsave");
    attach_repeatedly(&sandbox, server.pid(), "--children", &["epoll_wait", "write"]);
    std::fs::write(sandbox.path("stop"), "").unwrap();
    let requests = 5000 * client.hear().parse::<u64>().unwrap();
    assert_eq!(ask("get counter:__rand_int__"), format!("{requests}\n"));
}

#[test]
fn a_python_server_and_a_training_run_are_attached_to_and_give_the_same_results() {
    for (file, function, text) in
        [("web_server.py", "Handler.do_GET", "wfile.write"), ("long_training.py", "epoch", "loss.backward")]
    {
        let (sandbox, script) = (Sandbox::new(), repository("tests/guests/programs").join(file));
        let program = Dialogue::start_when_ready(sandbox.command(&["python3", script.to_str().unwrap()]));
        let frame = format!("{function} ({})", python::place(&script, text));
        attach_repeatedly(&sandbox, program.pid(), "--python --children", &[&frame]);
        program.end().succeeded();
    }
}

#[test]
fn node_and_a_jvm_are_attached_to_and_run_on() {
    let scripts = [
        "node -e 'process.stdin.resume(); console.log(\"ready\"); setInterval(() => {}, 1).unref()'",
        "java $PROGRAMS/Waits.java",
    ];
    for script in scripts {
        let sandbox = Sandbox::new().with("PROGRAMS", repository("tests/guests/programs"));
        let program = Dialogue::start_when_ready(sandbox.command(&["sh", "-c", &format!("exec {script}")]));
        attach_repeatedly(&sandbox, program.pid(), "", &[]);
        program.end().succeeded();
    }
}
