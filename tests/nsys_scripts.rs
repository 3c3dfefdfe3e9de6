//! What public scripts for Nsight Systems rely on, when they run cutrace through a link named `nsys`.

use std::time::SystemTime;

use rusqlite::Connection;
use serde_json::Value;

use crate::support::gpu::{cuda_guest, gpu_sandbox};
use crate::support::live::{Dialogue, puppet};
use crate::support::*;

/// A sandbox with the link, and a trace named run.nsys-rep.
fn with_a_trace() -> Sandbox {
    let sandbox = Sandbox::new().with_cutrace_on_path("nsys");
    std::fs::copy(repository("tests/fixtures/format-1-host.cutrace"), sandbox.path("run.nsys-rep")).unwrap();
    sandbox
}

fn nsys(sandbox: &Sandbox, arguments: &str) -> Ran {
    let words: Vec<&str> = ["nsys"].into_iter().chain(arguments.split(' ')).collect();
    run(sandbox.command(&words)).succeeded()
}

fn count(sandbox: &Sandbox, table: &str) -> i64 {
    let database = Connection::open(sandbox.path("run.sqlite")).unwrap();
    database.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
}

#[test]
fn stats_leaves_a_whole_export_only_if_it_is_called_nsys() {
    let sandbox = with_a_trace();
    let ours = sandbox.cutrace(&["stats", "run.nsys-rep"]).succeeded().stdout;
    assert_eq!(sandbox.files(), ["bin", "run.nsys-rep"]);
    assert_eq!(nsys(&sandbox, "stats --input run.nsys-rep").stdout, ours);
    let ranges = count(&sandbox, "NVTX_EVENTS");
    assert!(ranges > 0);
    std::fs::remove_file(sandbox.path("run.sqlite")).unwrap();
    nsys(&sandbox, "analyze --filter-time 0/1 --input=run.nsys-rep");
    assert_eq!(count(&sandbox, "NVTX_EVENTS"), ranges);
}

#[test]
fn stats_renews_a_stale_export_of_ours_and_keeps_any_other_file() {
    let sandbox = with_a_trace();
    let change =
        |sql: &str| Connection::open(sandbox.path("run.sqlite")).unwrap().execute_batch(sql).unwrap();
    let age = || {
        let file = std::fs::File::open(sandbox.path("run.sqlite")).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    };
    change("CREATE TABLE notes (text); INSERT INTO notes VALUES ('mine')");
    age();
    assert_contains(&nsys(&sandbox, "stats run.nsys-rep").stderr, "run.sqlite is kept");
    assert_eq!(count(&sandbox, "notes"), 1);
    nsys(&sandbox, "stats --force-export=true run.nsys-rep");
    change("DELETE FROM NVTX_EVENTS");
    nsys(&sandbox, "stats run.nsys-rep");
    assert_eq!(count(&sandbox, "NVTX_EVENTS"), 0);
    age();
    nsys(&sandbox, "stats run.nsys-rep");
    assert!(count(&sandbox, "NVTX_EVENTS") > 0);
}

#[test]
fn a_report_that_cutrace_lacks_is_a_warning_and_the_others_keep_their_outputs() {
    let sandbox = with_a_trace();
    let ran = nsys(
        &sandbox,
        "stats -r nvtx_sum,network_congestion:ticks_threshold=5,osrt_sum -o a,b,c run.nsys-rep",
    );
    assert_contains(&ran.stderr, "network_congestion is skipped: cutrace does not have this report");
    assert_eq!(sandbox.files(), ["a_nvtx_sum.csv", "bin", "c_osrt_sum.csv", "run.nsys-rep", "run.sqlite"]);
    assert_eq!(nsys(&sandbox, "stats -r openmp_sum run.nsys-rep").stdout, "");
    assert_eq!(sandbox.cutrace(&["stats", "-r", "nvtx_sum,nvtx_sun", "run.nsys-rep"]).status.code(), Some(2));
}

#[test]
fn a_file_has_the_extension_of_nsys_if_that_name_began_the_session_or_the_capture() {
    let cases = [
        ("nsys", "--start-later=true", "cutrace", "start -o run"),
        ("nsys", "--flight-recorder=5", "cutrace", "dump -o run"),
        ("cutrace", "--start-later=true -o run", "nsys", "start"),
    ];
    for (launcher, options, starter, command) in cases {
        let sandbox = Sandbox::new().with_cutrace_on_path("nsys").with_cutrace_on_path("cutrace");
        let session = sandbox.session_name();
        let shell = |line: String| sandbox.command(&["sh", "-c", &line]);
        let program = shell_words::join(puppet(""));
        let mut program = Dialogue::start(shell(format!(
            "exec {launcher} profile --session-new {session} {options} {program}"
        )));
        program.does("ranges step 1");
        run(shell(format!("{starter} {command} --session {session}"))).succeeded();
        assert_eq!(sandbox.files(), ["bin", "run.nsys-rep"], "{launcher} {options}");
    }
}

/// RAPIDS cuML's nvtx_benchmark.py finds a domain and a category by the text of the records that name them.
#[test]
fn the_json_export_has_the_text_domain_and_category_of_a_range_from_python() {
    let sandbox = Sandbox::new().with_cutrace_on_path("nsys");
    let script = "import nvtx\nwith nvtx.annotate('fit', domain='learning', category='utils'): pass";
    let python = build::dependency("python/bin/python");
    run(sandbox.command(&[
        "nsys",
        "profile",
        "--trace=nvtx",
        "--output=run.nsys-rep",
        &python,
        "-c",
        script,
    ]))
    .succeeded();
    let ran = nsys(
        &sandbox,
        "export --type=json --separate-strings=true --force-overwrite=true --output=run.json run.nsys-rep",
    );
    assert_eq!(ran.stderr, "cutrace: wrote run.json\n");
    let text = std::fs::read_to_string(sandbox.path("run.json")).unwrap();
    let records: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [domain, category, range] = ["learning", "utils", "fit"].map(|text| {
        records.iter().map(|record| &record["NvtxEvent"]).find(|event| event["Text"] == text).unwrap()
    });
    assert!(domain["DomainId"].is_string() && category["Category"].is_string());
    assert_eq!([&range["DomainId"], &category["DomainId"]], [&domain["DomainId"]; 2]);
    assert_eq!(range["Category"], category["Category"]);
    let [start, end] =
        ["Timestamp", "EndTimestamp"].map(|field| range[field].as_str().unwrap().parse::<u64>().unwrap());
    assert!(start <= end);
}

/// Pipit's reader keeps only the rows that survive such inner joins.
#[test]
fn no_call_or_work_is_lost_by_a_join_to_its_thread_its_call_or_its_enum() {
    let run = gpu_sandbox().record(Way::Profile, "--export=sqlite", &[cuda_guest("every_report.c")]);
    let joins = [
        ("RUNTIME", "JOIN ThreadNames thread USING (globalTid) JOIN StringIds ON id = thread.nameId"),
        ("KERNEL", "JOIN CUPTI_ACTIVITY_KIND_RUNTIME USING (correlationId) JOIN StringIds ON id = shortName"),
        (
            "MEMCPY",
            "JOIN CUPTI_ACTIVITY_KIND_RUNTIME USING (correlationId) JOIN ENUM_CUDA_MEMCPY_OPER ON id = copyKind",
        ),
        (
            "MEMSET",
            "JOIN CUPTI_ACTIVITY_KIND_RUNTIME USING (correlationId) JOIN ENUM_CUDA_MEM_KIND ON id = memKind",
        ),
    ];
    for (table, join) in joins {
        let [all, joined] = ["", join]
            .map(|join| run.query(&format!("SELECT count(*) FROM CUPTI_ACTIVITY_KIND_{table} {join}")));
        assert!(all == joined && all != ["0"], "{table}: {joined:?} of {all:?}");
    }
}

#[test]
fn the_report_of_start_end_ranges_answers_to_both_its_old_names() {
    let run = Recorded::fixture("format-1-host");
    assert_eq!(run.report("nvtxsssum")[0]["Range"], ":epoch");
    assert_eq!(run.report("nvtxsssum"), run.report("nvtxsesum"));
}
