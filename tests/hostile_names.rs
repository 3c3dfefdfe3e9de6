//! Whatever a program calls its ranges, they stay text in every output.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::Value;

use crate::support::perfetto::Perfetto;
use crate::support::*;

const NAMES: [&[u8]; 9] = [
    b"a,\"b\"\nc",
    b"=1+1",
    b"@SUM(A1)",
    b"'); DROP TABLE StringIds;--",
    b"bad \xff",
    b"\x1b[2J\r\xc2\x9b0m",
    b"</script><script>alert(1)</script>",
    b"\"><img src=x onerror=alert(1)>",
    b"<!--<script>`{{ x }}` &amp;",
];

fn recorded() -> (Recorded, [String; NAMES.len()]) {
    let program = guest("named_ranges.c");
    let command: Vec<&OsStr> = [program.as_bytes()].into_iter().chain(NAMES).map(OsStr::from_bytes).collect();
    (
        Sandbox::new().record(Way::Profile, "-t nvtx", &command),
        NAMES.map(|name| String::from_utf8_lossy(name).into()),
    )
}

#[test]
fn they_stay_text_in_reports_and_on_a_terminal() {
    let (run, names) = recorded();
    let json: Vec<Value> = serde_json::from_str(&run.read("stats -q -f json -r nvtx_sum").stdout).unwrap();
    assert!(names.iter().all(|name| json.iter().any(|row| row["Range"] == format!("{name}:{name}"))));
    let csv = run.counts("nvtx_sum");
    assert!(
        ["a,\"b\"\nc:a,\"b\"\nc", "'=1+1:=1+1", "'@SUM(A1):@SUM(A1)"]
            .iter()
            .all(|name| csv.contains_key(*name)),
        "{csv:?}"
    );
    assert_eq!(run.read("stats -q -r nvtx_sum").stdout.lines().count(), 2 + names.len());
    for command in ["info", "stats", "stats -f csv", "stats -f json", "export -t jsonlines -o -"] {
        assert!(!run.read(command).stdout.contains(|c: char| c.is_control() && c != '\n'), "{command}");
    }
}

#[test]
fn they_are_unchanged_in_every_export() {
    let (run, names) = recorded();
    assert_eq!(run.query("SELECT text FROM NVTX_EVENTS WHERE eventType = 59"), names);
    assert_eq!(
        run.lines("range").iter().map(|line| line["name"].as_str().unwrap()).collect::<Vec<_>>(),
        names
    );
    let mut sorted = names.clone();
    sorted.sort();
    assert_eq!(Perfetto::open(&run, "").query("SELECT name FROM slice WHERE category = 'range'"), sorted);
    skip_without!(PythonClients);
    run.read("export -t parquetdir");
    let sql = "SELECT text FROM 'report1.parquetdir/NVTX_EVENTS.parquet' WHERE eventType = 59 ORDER BY start";
    assert_eq!(run.sandbox.duckdb(sql), names);
}

#[test]
fn they_stay_text_in_the_html_report() {
    skip_without!(Chromium);
    let (run, names) = recorded();
    std::fs::copy(run.sandbox.path("report1.cutrace"), run.sandbox.path("<img src=x>")).unwrap();
    run.sandbox.cutrace(&["report", "-o", "page.html", "report1.cutrace", "<img src=x>"]).succeeded();
    let cells: Vec<String> = serde_json::from_str(&run.sandbox.check_page("page.html", "names")).unwrap();
    let labels = run.sandbox.drive_timeline("chromium", "page.html", &["select:</script>", "names"]);
    for name in &names[6..] {
        assert!(
            labels.lines().any(|label| label == name) && cells.contains(&format!("{name}:{name}")),
            "{name} in {labels:?} {cells:?}"
        );
    }
}
