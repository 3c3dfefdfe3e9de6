//! The table NVTX_EVENTS: ranges, marks, and the rows that name domains, categories and threads.

use anyhow::Result;
use hashbrown::{HashMap, HashSet};
use rusqlite::types::ValueRef::{Integer, Null, Real};

use super::ids::Ids;
use super::rows::{Destination, Inserter, NULL, cut, insert, insert_into};
use cutrace_model::{Annotation, Event, Label, Labelled, NameId, Payload, Style};

const CATEGORY: i64 = 33;
const MARK: i64 = 34;
const THREAD_NAME: i64 = 39;
const PUSH_POP: i64 = 59;
const START_END: i64 = 60;
const DOMAIN_CREATE: i64 = 75;
const DOMAIN_DESTROY: i64 = 76;

pub struct Tables<'a> {
    events: Inserter<'a>,
    /// Inserts the rows that only name something.
    labels: Inserter<'a>,
    domains: HashMap<NameId, i64>,
    /// Each process gets one row for each domain that it uses, even one that it inherited.
    announced: HashSet<(i64, NameId)>,
}

impl<'a> Tables<'a> {
    pub fn new(database: &'a dyn Destination) -> Result<Self> {
        let labels = ["start", "eventType", "category", "text", "globalTid", "domainId"];
        Ok(Self {
            events: insert_into(database, "NVTX_EVENTS")?,
            labels: database.insert_columns("NVTX_EVENTS", &labels)?,
            domains: HashMap::new(),
            announced: HashSet::new(),
        })
    }

    fn domain_id(&mut self, ids: &Ids, event: &Event, domain: NameId) -> Result<i64> {
        if domain == NameId::EMPTY {
            return Ok(0);
        }
        let next = self.domains.len() as i64 + 1;
        let id = *self.domains.entry(domain).or_insert(next);
        if self.announced.insert((ids.global_pid_of(event.thread), domain)) {
            insert!(
                self.labels,
                event.start.0,
                DOMAIN_CREATE,
                NULL,
                ids.trace.names.get(domain),
                ids.global_tid(event.thread),
                id
            )?;
        }
        Ok(id)
    }

    /// Writes a range, or a mark if there is no `style`.
    pub fn annotation(
        &mut self,
        ids: &mut Ids,
        event: &Event,
        annotation: &Annotation,
        style: Option<Style>,
    ) -> Result<()> {
        let domain = self.domain_id(ids, event, annotation.domain)?;
        let (event_type, range_id, end_thread) = match style {
            None => (MARK, None, None),
            Some(Style::PushPop { .. }) => (PUSH_POP, None, None),
            Some(Style::StartEnd { id, end_thread }) => (START_END, Some(id as i64), end_thread),
        };
        let (text, text_id) = if annotation.is_registered {
            (None, Some(ids.name(annotation.name)))
        } else {
            (Some(ids.trace.names.text(annotation.name)), None)
        };
        let mut values = [Null; 6];
        match annotation.payload {
            Some(Payload::U64(value)) => values[0] = Integer(value as i64),
            Some(Payload::I64(value)) => values[1] = Integer(value),
            Some(Payload::F64(value)) => values[2] = Real(value),
            Some(Payload::U32(value)) => values[3] = Integer(value.into()),
            Some(Payload::I32(value)) => values[4] = Integer(value.into()),
            Some(Payload::F32(value)) => values[5] = Real(value.into()),
            None => {}
        }
        let [u64_value, i64_value, f64_value, u32_value, i32_value, f32_value] = values;
        let category = (annotation.category != 0).then_some(annotation.category);
        let json = match annotation.fields {
            [NameId::EMPTY, NameId::EMPTY] => None,
            [only, NameId::EMPTY] | [NameId::EMPTY, only] => Some(ids.trace.names.text(only)),
            _ => Some(
                serde_json::Value::Object(ids.trace.names.fields_of(annotation.fields)).to_string().into(),
            ),
        };
        let (tid, end_tid) = (ids.global_tid(event.thread), end_thread.map(|thread| ids.global_tid(thread)));
        insert! {
            self.events, event.start.0, event.end.map(|end| end.0), event_type, range_id, category, annotation.color,
            text, tid, end_tid, text_id, domain, u64_value, i64_value, f64_value, u32_value, i32_value, f32_value,
            NULL, json, NULL, cut(event),
        }
    }

    pub fn label(&mut self, ids: &mut Ids, event: &Event, label: &Label) -> Result<()> {
        let domain = self.domain_id(ids, event, label.domain)?;
        let text = Some(ids.trace.names.get(label.name));
        let own_tid = ids.global_tid(event.thread);
        let (event_type, category, text, tid) = match label.labelled {
            Labelled::Category => (CATEGORY, Some(label.id as u32), text, own_tid),
            Labelled::NvtxThread => {
                (THREAD_NAME, None, text, ids.global_tid_beside(event.thread, label.id as u32))
            }
            Labelled::DestroyedDomain => (DOMAIN_DESTROY, None, None, own_tid),
            Labelled::OsThread
            | Labelled::Queue
            | Labelled::InheritedThreadName
            | Labelled::Domain
            | Labelled::Stream
            | Labelled::Context
            | Labelled::Device
            | Labelled::CudaEvent => return Ok(()),
        };
        insert!(self.labels, event.start.0, event_type, category, text, tid, domain)
    }
}
