//! `cutrace top` and `--prometheus`. The figures' logic is tested in cli/src/top, on built traces.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};
use serde_json::{Value, json};

use crate::support::gpu::{TIMINGS, cuda_guest, gpu_sandbox};
use crate::support::live::{Dialogue, puppet};
use crate::support::*;

/// A child that is killed if the test fails.
struct Running(Child);

impl Running {
    fn status(&mut self) -> ExitStatus {
        wait_until("it has ended", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// `cutrace top -f json`, with the updates that it has printed.
struct Viewer {
    dialogue: Dialogue,
    updates: Vec<Value>,
}

impl Viewer {
    /// Returns once it is counting.
    fn start(sandbox: &Sandbox) -> Self {
        let command = sandbox.command(&[CUTRACE, "top", "-f", "json", "--session", &sandbox.session_name()]);
        let mut viewer = Self { dialogue: Dialogue::start(command), updates: Vec::new() };
        viewer.next();
        viewer
    }

    fn next(&mut self) -> &Value {
        self.updates.push(serde_json::from_str(&self.dialogue.hear()).unwrap());
        self.updates.last().unwrap()
    }

    /// Reads updates until their intervals have passed the present.
    fn catch_up(&mut self) {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
        wait_until("the updates have caught up", || {
            let update = self.next();
            update["unix_ns"].as_u64().unwrap() - update["gpu_lag_ns"].as_u64().unwrap() > now + 200_000_000
        });
    }

    fn entries<'a>(&'a self, list: &'a str) -> impl Iterator<Item = &'a Value> {
        self.updates.iter().flat_map(move |update| update[list].as_array().unwrap())
    }

    /// The counts in all updates, of the entries of that list whose `field` has that value.
    fn count(&self, list: &str, field: &str, value: impl Into<Value>) -> u64 {
        let value = value.into();
        self.entries(list)
            .filter(|entry| entry[field] == value)
            .map(|entry| entry["count"].as_u64().unwrap())
            .sum()
    }
}

/// The training guest, in a session that captures nothing.
fn launch_training(sandbox: &Sandbox, options: &str) -> Dialogue {
    let mut command = sandbox.command(&[CUTRACE, "launch", "--session-new", &sandbox.session_name()]);
    command.args(options.split_whitespace()).arg(cuda_guest("training.c")).env("RANK", "1");
    let mut training = Dialogue::start(command);
    training.does("0");
    training
}

#[test]
fn the_updates_count_each_step_kernel_range_and_call_once() {
    for timing in TIMINGS {
        let sandbox = gpu_sandbox();
        let mut training = launch_training(&sandbox, timing);
        let mut viewer = Viewer::start(&sandbox);
        training.does("100");
        viewer.catch_up();
        let counts = [
            viewer.count("steps", "rank", 1),
            viewer.count("kernels", "name", "gemm"),
            viewer.count("ranges", "name", "load batch"),
            viewer.count("blocking_calls", "name", "usleep"),
        ];
        assert_eq!(counts, [100, 200, 100, 100], "{timing}: {:#?}", viewer.updates);
        let shares = viewer.entries("gpus").flat_map(|gpu| gpu["processes"].as_array().unwrap());
        let causes = Vec::from_iter(shares.flat_map(|share| share["idle_causes"].as_array().unwrap()));
        assert!(causes.iter().any(|idle| idle["cause"] == "sleep"), "{causes:?}");
        assert!(viewer.entries("gpus").all(|gpu| gpu["gpu"] == 1));

        assert!(training.end().status.success());
        wait_until("the viewer has ended", || viewer.dialogue.hear().is_empty());
        assert_contains(&viewer.dialogue.end().succeeded().stderr, "has ended");
        assert_eq!(sandbox.traces(), [""; 0]);
    }
}

#[test]
fn a_program_with_no_gpu_shows_the_range_and_the_call_that_it_is_stuck_in() {
    let sandbox = Sandbox::new();
    let mut program = sandbox.live(Way::Preload, "--start-later=true", "sleeper stuck");
    let ran = sandbox.cutrace(&["top", "--pid", &program.pid().to_string(), "-n", "2"]).succeeded();
    let updates: Vec<Value> = ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(updates.len(), 2, "a stdout that is no terminal gets lines");
    let (update, interval) = (&updates[1], &updates[1]["interval_ns"]);
    assert_eq!(update["ranges"], json!([{"name": "stuck", "time_ns": interval, "count": 0}]));
    let calls = update["blocking_calls"].as_array().unwrap();
    assert!(calls.contains(&json!({"name": "sleep", "time_ns": interval, "count": 0})), "{calls:?}");
    assert_eq!((&update["gpus"], &update["processes"][0]["pid"]), (&json!([]), &json!(program.pid())));
    program.does("ranges after");
    assert_eq!(sandbox.files(), [""; 0]);
}

#[test]
fn the_manual_lists_every_field_of_an_update() {
    fn keys<'a>(value: &'a Value, all: &mut Vec<&'a str>) {
        for (key, inner) in value.as_object().into_iter().flatten() {
            all.push(key);
            for entry in inner.as_array().into_iter().flatten() {
                keys(entry, all);
            }
        }
    }
    let sandbox = gpu_sandbox();
    let (mut training, mut viewer) = (launch_training(&sandbox, ""), Viewer::start(&sandbox));
    training.does("10");
    viewer.catch_up();
    let mut all = Vec::new();
    for update in &viewer.updates {
        keys(update, &mut all);
    }
    assert!(all.contains(&"cause") && all.contains(&"marker"));
    for key in all {
        assert_contains(include_str!("../docs/top.md"), &format!("`{key}`"));
    }
}

#[test]
fn a_viewer_that_is_stopped_or_killed_costs_neither_the_program_nor_its_trace() {
    let sandbox = Sandbox::new().with_lossless_floods();
    let mut program = sandbox.live(Way::Profile, "-o run", "ranges work 1000");
    let (stopped, killed) = (Viewer::start(&sandbox), Viewer::start(&sandbox));
    // SAFETY: it is this test's child, and has not been reaped.
    unsafe { libc::kill(stopped.dialogue.pid() as i32, libc::SIGSTOP) };
    drop(killed);
    program.does("ranges work 200000");
    program.end().succeeded();
    let run = sandbox.recorded("run");
    run.assert_counts("nvtx_sum", &[(":work", 201_000)]);
    run.assert_whole();
}

#[test]
fn a_collector_that_does_not_answer_is_named_and_the_keys_still_work() {
    let sandbox = Sandbox::new();
    let _program = sandbox.live(Way::Profile, "", "");
    let mut screen = Terminal::show(&sandbox);
    sandbox.with_collector_stopped(|| {
        screen.wait_for("-CONT");
        screen.press("q");
        assert!(screen.top.status().success());
    });
}

#[test]
fn each_loss_is_counted_once() {
    let sandbox = Sandbox::new();
    let mut program = sandbox.live(Way::Profile, "-o run --overflow-timeout=1ms", "");
    let mut viewer = Viewer::start(&sandbox);
    sandbox.with_collector_stopped(|| program.does("ranges flood 1000000"));
    viewer.catch_up();
    viewer.catch_up();
    program.end().succeeded();
    let lost = viewer.updates.iter().filter_map(|update| update["lost"]["nvtx"].as_u64());
    assert_eq!(lost.sum::<u64>(), sandbox.recorded("run").trace().lost["nvtx"]);
}

#[test]
fn a_closed_pipe_ends_the_lines_quietly() {
    let sandbox = Sandbox::new();
    let _program = sandbox.live(Way::Profile, "", "");
    let script = format!("set -o pipefail; {CUTRACE} top --session {} | head -n 1", sandbox.session_name());
    let ran = run(sandbox.command(&["bash", "-c", &script])).succeeded();
    assert_eq!((ran.stdout.lines().count(), &*ran.stderr), (1, ""));
}

#[test]
fn each_mistake_names_its_cause_and_a_remedy() {
    for (line, status, wanted) in [
        ("--session nobody-has-this", 1, "there is no session `nobody-has-this`"),
        ("-f screen", 2, "stdout is no terminal that can show a screen; use `ssh -t`, or `-f json`"),
        ("-n 0", 2, "--updates"),
        ("--pid 1 --session one", 2, "cannot be used with"),
        ("--prometheus 0 -f json", 2, "cannot be used with"),
        ("--prometheus 70000", 2, "give a port such as 9400"),
    ] {
        let ran = Sandbox::new().cutrace(&Vec::from_iter(["top"].into_iter().chain(line.split(' '))));
        assert_eq!(ran.status.code(), Some(status), "{line}: {ran:?}");
        assert_contains(&ran.stderr, wanted);
    }
}

const GIVEN_BACK: &str = "\x1b[?1049l\x1b[?25h";

/// `cutrace top` on a terminal of 80 by 24.
struct Terminal {
    top: Running,
    master: File,
    shown: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    /// Returns once it shows an update.
    fn show(sandbox: &Sandbox) -> Self {
        let open = |path: &str| {
            File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path).unwrap()
        };
        let (master, mut number) = (open("/dev/ptmx"), 0u32);
        // SAFETY: the second call stores one number.
        unsafe {
            assert_eq!(libc::unlockpt(master.as_raw_fd()), 0);
            assert_eq!(libc::ioctl(master.as_raw_fd(), libc::TIOCGPTN, &mut number), 0);
        }
        tcsetwinsize(&master, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let slave = || open(&format!("/dev/pts/{number}"));
        let mut command = sandbox.command(&[CUTRACE, "top", "--session", &sandbox.session_name()]);
        command.env("TERM", "xterm").stdin(slave()).stdout(slave()).stderr(slave());
        // SAFETY: the closure makes only async-signal-safe calls.
        unsafe {
            command.pre_exec(|| {
                libc::setsid();
                libc::ioctl(0, libc::TIOCSCTTY, 0);
                Ok(())
            })
        };
        let terminal = Self { top: Running(command.spawn().unwrap()), master, shown: Arc::default() };
        let (mut master, shown) = (terminal.master.try_clone().unwrap(), terminal.shown.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = master.read(&mut bytes) {
                shown.lock().unwrap().extend(&bytes[..count]);
            }
        });
        terminal.wait_for("process");
        terminal
    }

    fn shown(&self) -> String {
        String::from_utf8_lossy(&self.shown.lock().unwrap()).into()
    }

    /// Only the cells that change are sent, so give it one word.
    #[track_caller]
    fn wait_for(&self, text: &str) {
        wait_until(&format!("the screen shows {text:?}"), || self.shown().contains(text));
    }

    fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    fn is_raw(&self) -> bool {
        !tcgetattr(&self.master).unwrap().local_modes.contains(LocalModes::ICANON | LocalModes::ECHO)
    }
}

#[test]
fn a_key_saves_the_last_seconds_and_overwrites_nothing() {
    let sandbox = gpu_sandbox();
    let mut training = launch_training(&sandbox, "");
    let mut screen = Terminal::show(&sandbox);
    training.does("5");
    screen.wait_for("softmax");
    std::fs::write(sandbox.path("top1.cutrace"), "precious").unwrap();
    screen.press("sq");
    assert!(screen.top.status().success());
    screen.wait_for("wrote top2.cutrace");
    assert_eq!(std::fs::read(sandbox.path("top1.cutrace")).unwrap(), b"precious");
    assert!(sandbox.files().iter().all(|name| !name.contains("partial")));
    let saved = sandbox.recorded("top2");
    saved.assert_counts("nvtx_sum", &[(":forward", 5), (":load batch", 5), (":step", 5)]);
    assert_eq!(saved.trace().flaws(), [""; 0]);
}

#[test]
fn the_terminal_is_given_back_however_the_view_ends() {
    let sandbox = Sandbox::new();
    let program = sandbox.live(Way::Profile, "", "push open");
    let mut screens = [(); 4].map(|()| Terminal::show(&sandbox));
    assert!(screens.iter().all(Terminal::is_raw));
    screens[0].press("q");
    screens[1].press(CTRL_C);
    send_signal(&screens[2].top.0, libc::SIGTERM);
    let statuses = Vec::from_iter(screens[..3].iter_mut().map(|screen| screen.top.status()));
    assert!(statuses[0].success() && statuses[1].success() && statuses[2].signal() == Some(libc::SIGTERM));
    program.end().succeeded();
    assert!(screens[3].top.status().success());
    screens[3].wait_for("has ended");
    for screen in &screens {
        screen.wait_for(GIVEN_BACK);
        assert!(!screen.is_raw());
    }
}

#[test]
fn a_wider_terminal_shows_more_of_a_name_which_stays_text() {
    let (sandbox, name) = (Sandbox::new(), format!("\x1b]0;title\x07{}TAIL", "x".repeat(80)));
    let _program = sandbox.live(Way::Profile, "", &format!("push {name}"));
    let screen = Terminal::show(&sandbox);
    screen.wait_for(r"\u{1b}]0;title");
    assert!(!screen.shown().contains("TAIL"));
    tcsetwinsize(&screen.master, Winsize { ws_row: 30, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    screen.wait_for("TAIL");
    assert!(!screen.shown().contains("\x1b]") && !screen.shown().contains('\x07'));
}

/// Returns the status and the body, or `None` if nothing answers.
fn get(address: &str, path: &str) -> Option<(u16, String)> {
    let (mut stream, mut answer) = (TcpStream::connect(address).ok()?, String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
    stream.read_to_string(&mut answer).ok()?;
    Some((answer.split(' ').nth(1)?.parse().ok()?, answer.split_once("\r\n\r\n")?.1.into()))
}

/// What follows `before` in a log, once that has it, up to a slash or the end of the line.
fn address_in(sandbox: &Sandbox, log: &str, before: &str) -> String {
    let find = || {
        let log = std::fs::read_to_string(sandbox.path(log)).ok()?;
        Some(log.split_once(before)?.1.split_once(['/', '\n'])?.0.to_owned())
    };
    wait_until(&format!("{log} has an address"), || find().is_some());
    find().unwrap()
}

/// The address that a command's stderr has announced in `log`, once it is counting there.
fn served_address(sandbox: &Sandbox) -> String {
    let address = address_in(sandbox, "log", "cutrace: serving Prometheus at http://");
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    assert_eq!(get(&address, "/").unwrap().0, 404);
    address
}

#[track_caller]
fn wait_for_series(address: &str, line: &str) {
    wait_until(line, || get(address, "/metrics").unwrap().1.lines().any(|served| served == line));
}

/// The command, with its stderr in `log`.
fn logged(words: &[&str]) -> Vec<String> {
    ["sh", "-c", "exec \"$@\" 2>log", "sh"].iter().chain(words).map(|&word| word.into()).collect()
}

/// The pid of the process that serves for the session's collector.
fn server_pid(sandbox: &Sandbox) -> i32 {
    let collector = &sandbox.session().unwrap()["id"];
    let is_child = |pid: &i32| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        status.contains(&format!("PPid:\t{collector}\n"))
    };
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).find(is_child).unwrap()
}

#[test]
fn a_session_serves_until_it_ends_and_its_trace_lacks_the_server() {
    for way in BOTH_WAYS {
        let sandbox = Sandbox::new();
        let options = format!("--prometheus 0 -o run --session-new {}", sandbox.session_name());
        let mut command = sandbox.traced(way, &options, &puppet(""));
        let log = File::create(sandbox.path("log")).unwrap();
        let mut program =
            Running(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log).spawn().unwrap());
        let address = served_address(&sandbox);
        let (mut stdin, server) = (program.0.stdin.take().unwrap(), server_pid(&sandbox));
        writeln!(stdin, "ranges work 7").unwrap();
        wait_for_series(&address, r#"cutrace_ranges_total{name="work"} 7"#);
        drop(stdin);
        assert!(program.status().success());
        wait_until("the server has ended", || {
            !std::fs::exists(format!("/proc/{server}/fd/0")).unwrap_or(false)
        });
        assert_eq!(sandbox.recorded("run").trace().images.len(), 1);
    }
}

#[test]
fn a_server_that_dies_costs_the_trace_nothing() {
    let sandbox = Sandbox::new();
    let mut program = sandbox.live(Way::Profile, "--prometheus 0 -o run", "ranges work 3");
    // SAFETY: it is the child of this test's collector, which reaps it only at its own end.
    unsafe { libc::kill(server_pid(&sandbox), libc::SIGKILL) };
    program.does("ranges work 4");
    program.end().succeeded();
    let run = sandbox.recorded("run");
    run.assert_counts("nvtx_sum", &[(":work", 7)]);
    run.assert_whole();
}

#[test]
fn a_port_that_is_taken_is_an_error_before_the_program_starts() {
    let (sandbox, taken) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port().to_string();
    for words in [&["profile", "--prometheus", &port, "touch", "ran"][..], &["top", "--prometheus", &port]] {
        let ran = sandbox.cutrace(words);
        assert!(!ran.status.success());
        let wanted =
            format!("cannot listen on 127.0.0.1:{port}: Address already in use; choose another port");
        assert_contains(&ran.stderr, &wanted);
    }
    assert_eq!(sandbox.files(), [""; 0]);
}

#[test]
fn top_serves_a_running_session_though_a_client_stalls() {
    let sandbox = Sandbox::new();
    let mut program = sandbox.live(Way::Profile, "", "");
    let words = logged(&[CUTRACE, "top", "--prometheus", "0", "--session", &sandbox.session_name()]);
    let mut top = Running(sandbox.command(&words).spawn().unwrap());
    let address = served_address(&sandbox);
    let mut stalled = TcpStream::connect(&address).unwrap();
    stalled.write_all(b"GET /met").unwrap();
    program.does("ranges work 7");
    wait_for_series(&address, r#"cutrace_ranges_total{name="work"} 7"#);
    program.end().succeeded();
    assert!(top.status().success());
}

/// A real Prometheus that scrapes one target.
struct Prometheus {
    _server: Running,
    address: String,
}

impl Prometheus {
    fn start(sandbox: &Sandbox, target: &str) -> Self {
        let job = json!({"job_name": "cutrace", "static_configs": [{"targets": [target]}]});
        let settings = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]});
        std::fs::write(sandbox.path("prometheus.yml"), settings.to_string()).unwrap();
        let mut command =
            sandbox.command(&["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command
            .arg("--web.listen-address=127.0.0.1:0")
            .stderr(File::create(sandbox.path("prometheus.log")).unwrap());
        let server = Running(command.spawn().unwrap());
        Self { _server: server, address: address_in(sandbox, "prometheus.log", "\"Listening on\" address=") }
    }

    /// The series of the answer. There are none while it is starting.
    fn query(&self, query: &str) -> Vec<Value> {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        match get(&self.address, &format!("/api/v1/query?query={encoded}")) {
            None | Some((503, _)) => Vec::new(),
            Some((status, body)) => {
                assert_eq!(status, 200, "{query}: {body}");
                serde_json::from_str::<Value>(&body).unwrap()["data"]["result"].as_array().unwrap().clone()
            }
        }
    }
}

#[test]
fn a_real_prometheus_scrapes_a_session_and_answers_every_query_of_the_dashboard() {
    skip_without!(Prometheus);
    let (sandbox, hostile) = (gpu_sandbox(), "a\"}b=\\\x1b漢");
    let words = [CUTRACE, "launch", "--prometheus", "0", "--session-new", &sandbox.session_name()];
    let mut command = sandbox.command(&logged(&words));
    command.args(puppet(""));
    let mut program = Dialogue::start(command);
    let target = served_address(&sandbox);
    let prometheus = Prometheus::start(&sandbox, &target);
    let mut steps = 0;
    program.does(&format!("gpu, ranges {hostile} 3"));

    let dashboard: Value = serde_json::from_str(include_str!("../examples/grafana_dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    let queries = Vec::from_iter(panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap()));
    assert!(queries.len() > 10);
    for query in queries {
        let query =
            query["expr"].as_str().unwrap().replace("$instance", &target).replace("$__rate_interval", "1m");
        wait_until(&format!("{query} has a number"), || {
            program.does("push step, sleep 5, launch 5000, sync, pop");
            steps += 1;
            let is_a_number =
                |series: &Value| series["value"][1].as_str().unwrap().parse::<f64>().unwrap().is_finite();
            prometheus.query(&query).iter().any(is_a_number)
        });
    }
    for name in ["cutrace_step_duration_seconds_count", "cutrace_kernels_total"] {
        wait_until(&format!("{name} is {steps}"), || {
            !prometheus.query(&format!("{name} == {steps}")).is_empty()
        });
    }
    let ranges = prometheus.query("cutrace_ranges_total == 3");
    assert_eq!(ranges[0]["metric"]["name"], cutrace_text::printable(hostile));
    assert_eq!(prometheus.query("cutrace_session_info")[0]["metric"]["session"], sandbox.session_name());

    let exposition = get(&target, "/metrics").unwrap().1;
    let checked = run_with_input(sandbox.command(&["promtool", "check", "metrics"]), &exposition).succeeded();
    assert_eq!((&*checked.stdout, &*checked.stderr), ("", ""));
}
