use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::*;
use crate::top::meter::scene::{Scene, training};

fn view_of(scene: &Scene, seconds: i64) -> View {
    let mut view = View::default();
    for mut update in scene.watch(seconds) {
        update.session = "job".into();
        view.add(update);
    }
    view
}

fn lines(view: &View, width: u16, height: u16) -> Vec<String> {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| draw::draw(view, frame)).unwrap();
    let rows = terminal.backend().buffer().content.chunks(width.max(1).into());
    rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().into()).collect()
}

fn press(view: &mut View, keys: &[KeyCode]) {
    for &key in keys {
        obey(key.into(), view);
    }
}

#[test]
fn every_table_fits_80_by_24() {
    let mut shown = lines(&view_of(&training(2, 4000), 3), 80, 24);
    shown.retain(|line| !line.is_empty());
    let wanted = "\
cutrace top: job, 2 processes, the last 1.000 s
      GPU   Process      Busy  [1] GPUs: why idle
        0    rank 0     70.0%  sleeping 30.0%
        1    rank 1     60.0%  sleeping 40.0%
  Process     Count    Median       Max  [2] Steps
   rank 0        10  100.0 ms  100.0 ms  the NVTX range `step`
   rank 1        10  100.0 ms  100.0 ms  the NVTX range `step`
    Share      Time     Count  [3] Kernels
   130.0%   1.300 s        20  gemm
    Share      Time     Count  [4] Ranges
   200.0%   2.000 s        20  step
    Share      Time     Count  [5] Blocking calls
   130.0%   1.300 s        20  cuCtxSynchronize
    70.0%  700.0 ms        20  usleep
q quit   s save the last 10 s   1-5 show one table";
    assert_eq!(shown.join("\n"), wanted);
}

#[test]
fn with_many_ranks_each_table_keeps_some_rows_and_a_key_shows_the_rest() {
    let mut view = view_of(&training(40, 2000), 1);
    let all = lines(&view, 80, 24).join("\n");
    for wanted in ["why idle (7 of 42)", "Steps (6 of 40)", "gemm", "usleep"] {
        assert!(all.contains(wanted), "{wanted} is not in\n{all}");
    }
    press(&mut view, &[KeyCode::Char('2'), KeyCode::PageDown, KeyCode::PageDown, KeyCode::Up]);
    let zoomed = lines(&view, 80, 24);
    assert!(zoomed[2].contains("rank 19") && zoomed[22].contains("rank 39"), "{zoomed:#?}");
    press(&mut view, &[KeyCode::Esc]);
    assert_eq!(lines(&view, 80, 24).join("\n"), all);
}

#[test]
fn a_long_step_stays_on_the_screen_with_its_age() {
    let mut scene = Scene::default();
    scene.range(0, "epoch", 100..2500);
    scene.step = Some("epoch".into());
    let all = lines(&view_of(&scene, 6), 80, 24).join("\n");
    assert!(all.contains("2.400 s  3 s ago: the NVTX range `epoch`"), "{all}");
}

#[test]
fn losses_stay_on_the_screen_and_add_up() {
    let mut view = View::default();
    for (mut update, count) in training(1, 3000).watch(3).into_iter().zip([5, 7, 0]) {
        update.lost.extend((count > 0).then_some(("nvtx".into(), count)));
        view.add(update);
    }
    assert_eq!(lines(&view, 80, 24)[22], "Lost so far: 12 nvtx events.");
}

#[test]
fn hostile_names_stay_text_on_a_screen_of_any_size() {
    let (mut scene, name) = (Scene::default(), format!("\x1b[2J\n\u{9b}\u{202e}漢{}", "x".repeat(70_000)));
    scene.range(0, &name, 0..500);
    scene.kernel(0, 0, &name, 500, 500..800);
    let mut view = view_of(&scene, 1);
    (view.problem, view.message) = (Some(name.clone()), Some(name));
    for (width, height) in [(0, 0), (1, 1), (10, 3), (33, 50), (80, 24), (500, 200)] {
        let all = lines(&view, width, height).concat();
        assert!(!all.contains(|letter: char| letter.is_control() || letter == '\u{202e}'), "{all:?}");
    }
    view.message = None;
    assert!(lines(&view, 80, 24).iter().any(|line| line.contains(r"1  \u{1b}[2J\n\u{9b}\u{202e}")));
}
