//! `make bench [ONLY="PART[:SCENE]..."]` prints the tables of docs/performance.md.

mod attach;
mod footprint;
mod growth;
mod hooks;
mod peers;
mod programs;
mod python;
mod reading;
mod scripting;
mod support;
mod timing;
mod turns;
mod vulkan;

use support::Bench;

type Part = (&'static str, fn(&Bench));

const PARTS: [Part; 11] = [
    ("hooks", hooks::measure),
    ("timing", timing::measure),
    ("peers", peers::measure),
    ("footprint", footprint::measure),
    ("programs", programs::measure),
    ("python", python::measure),
    ("attach", attach::measure),
    ("vulkan", vulkan::measure),
    ("growth", growth::measure),
    ("reading", reading::measure),
    ("scripting", scripting::measure),
];

fn main() {
    let (names, mut bench) = (PARTS.map(|part| part.0), Bench::new());
    let asked: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for word in if asked.is_empty() { names.map(String::from).into() } else { asked } {
        let (name, scene) =
            word.split_once(':').map_or((&word[..], None), |(name, scene)| (name, Some(scene.into())));
        bench.scene = scene;
        PARTS.iter().find(|part| part.0 == name).unwrap_or_else(|| panic!("choose among {names:?}")).1(
            &bench,
        );
    }
}
