//! `cutrace query`, and `info -f json`. The export crate tests the rows of each view.

use std::collections::BTreeMap;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::needs::shared_file;
use crate::support::*;

const TRACE: &str = "run.cutrace";
const COUNT: &str = "SELECT count(*) FROM kernels";

fn scene(name: &str) -> PathBuf {
    repository(&format!("tests/fixtures/scenes/{name}.cutrace"))
}

/// It has a trace of 48 kernels, and a cache of its own.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    std::fs::copy(scene("sleeping"), sandbox.path(TRACE)).unwrap();
    let cache = sandbox.path("cache");
    sandbox.with("XDG_CACHE_HOME", cache)
}

fn ask(sandbox: &Sandbox, options: &[&str], sql: &str) -> String {
    sandbox
        .cutrace(&[&["query", "-f", "csv:nohdr", TRACE, sql], options].concat())
        .succeeded()
        .stdout
        .trim()
        .into()
}

fn entries(sandbox: &Sandbox) -> Vec<PathBuf> {
    sandbox.path("cache/cutrace/queries").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn json_of(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    serde_json::from_str(&sandbox.cutrace(&[arguments, &["-f", "json"]].concat()).succeeded().stdout).unwrap()
}

/// Each view adds up to what `stats` or `analyze` says.
fn assert_views_agree_with_the_commands(path: &str) {
    let sandbox = sandbox();
    let totals = |rows: &Value, name: &str, nanos: &str| {
        let mut totals = BTreeMap::<String, u64>::new();
        for row in rows.as_array().unwrap().iter().filter(|row| !row[nanos].is_null()) {
            *totals.entry(row[name].as_str().unwrap().into()).or_default() += row[nanos].as_u64().unwrap();
        }
        totals
    };
    let of_view = |name: &str, rows: &str| {
        let sql = format!("SELECT {name} name, sum(duration_ns) nanos FROM {rows} GROUP BY 1");
        totals(&json_of(&sandbox, &["query", path, &sql]), "name", "nanos")
    };
    for (name, rows, report, column) in [
        ("name", "kernels WHERE kind != 'vulkan'", "cuda_gpu_kern_sum", "Name"),
        ("name", "copies", "cuda_gpu_mem_time_sum", "Operation"),
        ("name", "calls WHERE kind = 'cuda'", "cuda_api_sum", "Name"),
        ("name", "calls WHERE kind = 'os'", "osrt_sum", "Name"),
        ("name", "calls WHERE kind = 'library'", "library_sum", "Name"),
        ("ifnull(domain, '') || ':' || stem", "ranges", "nvtx_sum:stem", "Range"),
    ] {
        let report = json_of(&sandbox, &["stats", "-q", "-r", report, path]);
        assert_eq!(of_view(name, rows), totals(&report, column, "Total Time (ns)"), "{rows} of {path}");
    }
    let diagnosis = json_of(&sandbox, &["analyze", path]);
    let causes = diagnosis["gpus"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|gpu| gpu["idle_causes"].as_array().unwrap().clone());
    assert_eq!(of_view("name", "idle"), totals(&causes.collect(), "cause", "time_ns"), "{path}");
    let steps = &json_of(
        &sandbox,
        &["query", path, "SELECT max(number) + 1 count, max(duration_ns) max_ns FROM steps"],
    )[0];
    assert_eq!(
        *steps,
        json!({"count": diagnosis["steps"]["count"], "max_ns": diagnosis["steps"]["max_ns"]}),
        "{path}"
    );
}

#[test]
fn the_views_of_stored_traces_agree_with_stats_and_analyze() {
    for name in [
        "scenes/slow_steps",
        "merged-1",
        "format-1-window",
        "format-1-vulkan",
        "format-1-unified",
        "format-1-products",
    ] {
        assert_views_agree_with_the_commands(
            repository(&format!("tests/fixtures/{name}.cutrace")).to_str().unwrap(),
        );
    }
}

#[test]
fn the_views_of_real_runs_agree_with_stats_and_analyze() {
    for name in ["h100-2gpu.sqlite", "torch/qwen-h100.json.gz", "torch/vllm-decode-graph.json.gz"] {
        let Some(path) = shared_file(&format!("data/{name}")) else { return };
        assert_views_agree_with_the_commands(path.to_str().unwrap());
    }
}

#[test]
fn a_second_query_answers_from_the_cache_whichever_table_it_names() {
    let sandbox = sandbox();
    assert_eq!(ask(&sandbox, &[], COUNT), "48");
    let [entry] = &entries(&sandbox)[..] else { panic!("there should be one entry") };
    assert_eq!(entry.parent().unwrap().metadata().unwrap().mode() & 0o777, 0o700);
    // Only an answer from the cache can show these.
    for (file, sql) in [
        ("layout", "DELETE FROM NVTX_EVENTS"),
        ("events", "DELETE FROM _ranges"),
        ("timeline", "DELETE FROM _steps"),
    ] {
        rusqlite::Connection::open(entry.join(file)).unwrap().execute(sql, []).unwrap();
    }
    let counts = "SELECT (SELECT count(*) FROM NVTX_EVENTS), (SELECT count(*) FROM ranges), (SELECT count(*) FROM steps)";
    assert_eq!(ask(&sandbox, &[], counts), "0,0,0");
    assert_eq!(ask(&sandbox, &["--no-cache"], counts), "24,24,24");
    assert_eq!(sandbox.files(), ["cache", TRACE]);
}

#[test]
fn another_trace_under_the_same_name_another_filter_and_a_damaged_cache_are_read_anew() {
    let sandbox = sandbox();
    assert_eq!(ask(&sandbox, &[], COUNT), "48");
    std::fs::write(entries(&sandbox)[0].join("events"), "damaged").unwrap();
    assert_eq!(ask(&sandbox, &[], COUNT), "48");
    assert_eq!(ask(&sandbox, &["--filter-nvtx", "step/3"], COUNT), "2");
    std::fs::write(sandbox.path(TRACE), std::fs::read(scene("slow_steps")).unwrap()).unwrap();
    assert_eq!(ask(&sandbox, &[], COUNT), "50");
}

#[test]
fn damage_deep_in_the_cache_costs_one_query() {
    let sandbox = sandbox();
    assert_eq!(ask(&sandbox, &[], COUNT), "48");
    let file = entries(&sandbox)[0].join("layout");
    let database = rusqlite::Connection::open(&file).unwrap();
    let page: i64 = database
        .query_row("SELECT rootpage FROM sqlite_master WHERE name = 'NVTX_EVENTS'", [], |row| row.get(0))
        .unwrap();
    std::fs::File::options()
        .write(true)
        .open(file)
        .unwrap()
        .write_all_at(&[0; 100], (page as u64 - 1) * 16384)
        .unwrap();
    let sql = "SELECT count(*) FROM NVTX_EVENTS";
    assert_contains(&sandbox.cutrace(&["query", TRACE, sql]).stderr, "removed, so run the query again");
    assert_eq!(ask(&sandbox, &[], sql), "24");
}

#[test]
fn a_change_that_is_still_in_an_exports_write_ahead_log_is_seen() {
    let sandbox = sandbox();
    sandbox.cutrace(&["export", TRACE]).succeeded();
    let database = rusqlite::Connection::open(sandbox.path("run.sqlite")).unwrap();
    let count_after = |sql| {
        database.execute_batch(sql).unwrap();
        sandbox.cutrace(&["query", "-f", "csv:nohdr", "run.sqlite", COUNT]).succeeded().stdout
    };
    assert_eq!(count_after("PRAGMA journal_mode = WAL"), "48\n");
    assert_eq!(count_after("DELETE FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE rowid > 5"), "5\n");
}

#[test]
fn what_a_trace_lacks_is_said_with_an_answer_from_the_cache_too() {
    let (sandbox, whole) = (sandbox(), std::fs::read(scene("sleeping")).unwrap());
    std::fs::write(sandbox.path(TRACE), &whole[..whole.len() / 2]).unwrap();
    let [first, second] = [(); 2].map(|()| sandbox.cutrace(&["query", TRACE, COUNT]).succeeded().stderr);
    assert_eq!(first, sandbox.cutrace(&["stats", "-r", "cuda_api_sum", TRACE]).stderr);
    assert!(!first.is_empty() && first == second, "{first}{second}");
}

#[test]
fn with_no_place_for_a_cache_it_still_answers_and_leaves_nothing() {
    let sandbox = sandbox();
    std::fs::write(sandbox.path("cache"), "").unwrap();
    std::fs::set_permissions(sandbox.path(TRACE), std::fs::Permissions::from_mode(0o444)).unwrap();
    let scratch = sandbox.path("");
    let sandbox = sandbox.with("TMPDIR", scratch);
    let ran = sandbox.cutrace(&["query", "-f", "csv:nohdr", TRACE, COUNT]).succeeded();
    assert_contains(&ran.stderr, "Set XDG_CACHE_HOME");
    assert_eq!((ran.stdout.trim(), sandbox.files()), ("48", vec!["cache".into(), TRACE.into()]));
}

#[test]
fn a_mistake_is_named_with_its_remedy_before_the_trace_is_read() {
    let sandbox = sandbox();
    std::fs::write(sandbox.path("top.sql"), COUNT).unwrap();
    for (sql, wanted) in [
        ("SELECT * FROM kernel", "no table or view `kernel`; did you mean kernels?"),
        ("SELECT * FROM nvtx_event", "did you mean NVTX_EVENTS?"),
        ("SELECT k.duration FROM kernels k", "no column `k.duration`; did you mean duration_ns?"),
        ("SELECT * FROM kernels WHERE name = ‘gemm’", "a curly quote"),
        (
            "SELECT sum(\"duraton_ns\") FROM kernels",
            "single quotes; as for columns, did you mean duration_ns?",
        ),
        ("SELECT name,\nFROM kernels", "syntax error; that is on line 2"),
        (".tables", "`cutrace query --schema` lists"),
        ("SELECT power(2, 2)", "no function `power`; besides"),
        ("--shema", "there is no option --shema"),
        ("DELETE FROM StringIds", "a query can only read"),
        ("SELEC 1", "near \"SELEC\": syntax error"),
        ("-- nothing", "there is no statement"),
        ("top.sql", "add `< top.sql`"),
    ] {
        let ran = sandbox.cutrace(&["query", TRACE, sql]);
        assert_contains(&ran.stderr, wanted);
        assert_eq!((ran.status.code(), &*ran.stdout), (Some(2), ""));
    }
    assert!(!sandbox.path("cache").exists());
}

#[test]
fn each_format_of_stats_keeps_text_as_text() {
    let sandbox = sandbox();
    let shown = |format| {
        sandbox
            .cutrace(&["query", "-f", format, TRACE, "SELECT '<b>' AS '=a', 12345 n, 12345 pid, 0.25 r"])
            .stdout
    };
    assert_eq!(shown("csv"), "'=a,n,pid,r\n<b>,12345,12345,0.25\n");
    assert_eq!(shown("tsv:nohdr"), "<b>\t12345\t12345\t0.25\n");
    assert_eq!(
        serde_json::from_str::<Value>(&shown("json")).unwrap(),
        json!([{"=a": "<b>", "n": 12345, "pid": 12345, "r": 0.25}])
    );
    assert_eq!(shown("column:nohdr"), " <b>  12,345  12345  0.25\n");
    assert_contains(&shown("table"), "| <b> | 12,345 |");
    assert_contains(&shown("hdoc"), "<td>&lt;b&gt;</td>");
}

#[test]
fn a_file_of_sql_runs_as_windows_saves_it() {
    let (sandbox, sql) = (sandbox(), format!("\u{feff}-- How many µs?\r\n{COUNT};\r\nSELECT 'µ';\r\n"));
    for bytes in [sql.clone().into_bytes(), sql.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        std::fs::write(sandbox.path("saved.sql"), bytes).unwrap();
        let script = format!("\"$0\" query -f csv:nohdr {TRACE} - < saved.sql");
        assert_eq!(run(sandbox.command(&["sh", "-c", &script, CUTRACE])).succeeded().stdout, "48\n\nµ\n");
    }
}

#[test]
fn the_schema_lists_every_column_that_a_query_has() {
    let sandbox = sandbox();
    let (schema, mut listed) =
        (json_of(&sandbox, &["query", "--schema"]), BTreeMap::<String, Vec<&str>>::new());
    for entry in schema.as_array().unwrap() {
        listed
            .entry(entry["table"].as_str().unwrap().into())
            .or_default()
            .push(entry["column"].as_str().unwrap());
    }
    assert!(
        ["idle", "CUPTI_ACTIVITY_KIND_KERNEL", "CUTRACE_LIBRARY_CALLS"]
            .iter()
            .all(|table| listed.contains_key(*table))
    );
    let sql: String = listed.keys().map(|table| format!("SELECT * FROM {table} LIMIT 0;")).collect();
    let headers = sandbox.cutrace(&["query", "-f", "csv", TRACE, &sql]).succeeded().stdout;
    assert_eq!(
        Vec::from_iter(headers.split_whitespace()),
        Vec::from_iter(listed.values().map(|columns| columns.join(",")))
    );
    assert_contains(
        &sandbox.cutrace(&["query", "--schema", TRACE]).succeeded().stdout,
        "    duration_ns     INTEGER",
    );
}

#[test]
fn the_queries_of_the_manual_run() {
    let sandbox = sandbox().with_cutrace_on_path("cutrace");
    let blocks = include_str!("../docs/scripting.md")
        .split("```")
        .filter_map(|block| block.strip_prefix("sh\ncutrace "));
    let count = blocks
        .inspect(|block| drop(run(sandbox.command(&["sh", "-ec", &format!("cutrace {block}")])).succeeded()))
        .count();
    assert!(count >= 3);
}

#[test]
fn info_as_json_has_the_counts_the_threads_and_what_was_stuck() {
    let sandbox = sandbox();
    let info = json_of(&sandbox, &["info", TRACE]);
    assert_eq!(info["events"]["cuda"], json!({"count": 101, "unfinished": 0, "cut": 0}));
    assert_eq!(info["launches"], json!({"count": 48, "timed": 48, "captured_in_graphs": 0}));
    assert_eq!(
        [&info["exit_code"], &info["duration_ns"], &info["gpus"][0]["work_ns"]],
        [0, 415_430_304, 48_000_000]
    );
    assert_eq!(info["processes"][0]["threads"][0], json!({"tid": 24356, "name": "faults", "events": 148}));
    for field in info.as_object().unwrap().keys() {
        assert_contains(include_str!("../docs/scripting.md"), &format!("`{field}`"));
    }
    let hung = json_of(
        &sandbox,
        &["info", repository("tests/fixtures/format-1-deadlock.cutrace").to_str().unwrap()],
    );
    let holds_up =
        |stuck: &&Value| stuck["call"]["name"] == "pthread_mutex_lock" && stuck["holder_tid"].is_u64();
    assert_eq!(hung["in_progress"].as_array().unwrap().iter().filter(holds_up).count(), 2, "{hung}");
}
