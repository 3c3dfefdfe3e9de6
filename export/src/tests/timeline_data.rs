//! Reads the report's timeline back, as its script does.

use base64::Engine;
use flate2::read::ZlibDecoder;
use serde_json::Value;

const MS: i64 = 1_000_000;

/// An event, or a segment of joined ones.
#[derive(Clone, Debug)]
pub struct Bar {
    pub group: String,
    pub track: String,
    /// `None` if it is joined.
    pub lane: Option<usize>,
    pub name: String,
    pub brief: String,
    pub colour: String,
    pub start: i64,
    pub end: i64,
    pub flags: u64,
    /// Each is `term: value`.
    pub properties: Vec<String>,
    /// A place in [`TimelineData::bars`].
    pub launch: Option<usize>,
    /// The title of the group that explains it.
    pub origin: Option<String>,
    /// That of Python, and the native one.
    pub stacks: [Vec<String>; 2],
    /// Each name that a joined segment stands for, whether that is partial, and its count.
    pub contents: Vec<(String, bool, u64)>,
}

pub struct TimelineData {
    pub json: Value,
    pub bars: Vec<Bar>,
}

fn each(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

/// The entry of a table that a number stands for, or null.
fn entry<'a>(table: &'a Value, number: &Value) -> &'a Value {
    number.as_u64().map_or(&Value::Null, |number| &table[number as usize])
}

impl TimelineData {
    pub fn of_page(page: &str) -> Self {
        let (_, rest) = page.split_once(r#"id="timeline-data">"#).unwrap();
        Self::of(rest.split_once('<').unwrap().0)
    }

    pub fn of(base64: &str) -> Self {
        let bytes = base64::prelude::BASE64_STANDARD.decode(base64).unwrap();
        let plain = std::io::read_to_string(ZlibDecoder::new(&bytes[..])).unwrap();
        let mut data = Self { json: serde_json::from_str(&plain).unwrap(), bars: Vec::new() };
        let (mut bars, mut launch, mut contents) =
            (Vec::new(), 0, each(&data.json["events"]["contents"]).iter());
        for group in each(&data.json["groups"]) {
            for track in each(&group["tracks"]) {
                for (lane, count) in
                    (0..).map(Some).zip(each(&track["lanes"])).chain([(None, &track["joined"])])
                {
                    let mut reached = 0;
                    for _ in 0..count.as_u64().unwrap() {
                        let mut bar = data.bar(bars.len(), [group, track], lane, reached);
                        bar.launch = data.json["events"]["launches"][bars.len()].as_i64().map(|step| {
                            launch += step;
                            launch as usize
                        });
                        if lane.is_none() {
                            bar.contents = data.contents(contents.next().unwrap());
                        }
                        reached = bar.end;
                        bars.push(bar);
                    }
                }
            }
        }
        data.bars = bars;
        data
    }

    fn bar(&self, at: usize, [group, track]: [&Value; 2], lane: Option<usize>, reached: i64) -> Bar {
        let json = &self.json;
        let column = |name: &str| &json["events"][name][at];
        let (label, start) =
            (entry(&json["labels"], column("labels")), reached + column("gaps").as_i64().unwrap());
        let stack = |name| {
            let frames = each(entry(&json["stacks"], column(name)));
            frames.iter().map(|frame| text(entry(&json["frames"], frame))).collect()
        };
        let properties = each(entry(&json["properties"], column("properties")));
        Bar {
            group: text(&group["title"]),
            track: text(&track["title"]),
            lane,
            name: text(&label[0]),
            brief: label[1].as_str().map_or(text(&label[0]), String::from),
            colour: text(&label[2]),
            start,
            end: start + column("lengths").as_i64().unwrap(),
            flags: column("flags").as_u64().unwrap(),
            properties: properties
                .iter()
                .map(|pair| format!("{}: {}", text(&pair[0]), text(&pair[1])))
                .collect(),
            launch: None,
            origin: entry(&json["groups"], column("origins"))["title"].as_str().map(String::from),
            stacks: ["pythonStacks", "nativeStacks"].map(stack),
            contents: Vec::new(),
        }
    }

    fn contents(&self, numbers: &Value) -> Vec<(String, bool, u64)> {
        let part = |[label, count]: &[Value; 2]| {
            let label = entry(&self.json["labels"], label);
            (text(&label[0]), label[4] == true, count.as_u64().unwrap())
        };
        each(numbers)[1..].as_chunks().0.iter().map(part).collect()
    }

    /// Each group, as `title (note)`.
    pub fn headings(&self) -> Vec<String> {
        let heading = |group: &Value| format!("{} ({})", text(&group["title"]), text(&group["note"]));
        each(&self.json["groups"]).iter().map(heading).collect()
    }

    /// The exact events of this name, but for their parts on the critical path.
    pub fn named(&self, name: &str) -> Vec<&Bar> {
        self.bars
            .iter()
            .filter(|bar| bar.name == name && bar.lane.is_some() && bar.track != "critical path")
            .collect()
    }

    /// Each lane of a group, as `track: name (colour) start..end, ...` in milliseconds.
    pub fn rows(&self, group: &str) -> Vec<String> {
        let own: Vec<&Bar> = self.bars.iter().filter(|bar| bar.group == group).collect();
        let spell =
            |bar: &&Bar| format!("{} ({}) {}..{}", bar.name, bar.colour, bar.start / MS, bar.end / MS);
        let row = |lane: &[&Bar]| {
            format!("{}: {}", lane[0].track, Vec::from_iter(lane.iter().map(spell)).join(", "))
        };
        own.chunk_by(|one, next| (&one.track, one.lane) == (&next.track, next.lane)).map(row).collect()
    }

    /// How many joined events have a name that is wanted. That is also told whether the name is partial.
    pub fn count_joined(&self, track: &str, is_wanted: impl Fn(&str, bool) -> bool) -> u64 {
        let contents = self.bars.iter().filter(|bar| bar.track == track).flat_map(|bar| &bar.contents);
        contents.filter(|(name, is_partial, _)| is_wanted(name, *is_partial)).map(|content| content.2).sum()
    }
}
